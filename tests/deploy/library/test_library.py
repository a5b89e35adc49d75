"""The library around a few lines of LLVM IR."""

import json
import os
import shutil
import subprocess

import llvmlite.binding as llvm
import numpy as np
import pytest

from barejax import CompileError
from barejax.deploy.library import Report, build_library, write_files
from barejax.deploy.library.archive import archived_object
from barejax.deploy.library.elf import Elf
from barejax.locations import Location
from barejax.registry import find_board, find_target
from barejax.support.artifacts import Lowered, Placement
from barejax.support.signature import Leaf, Signature

COPY = """
define i32 @NAME_run(ptr %x, ptr %y, ptr %workspace) nounwind {
  %value = load float, ptr %x
  store float %value, ptr %y
  ret i32 0
}
"""


def library_of(ir=COPY, target="cortex-m4f", name="copy", size=1, workspace=16, placements=(), **options):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target, ir = find_target(target), ir.replace("NAME", name)
    machine = llvm.Target.from_triple(target.llvm_triple).create_target_machine(
        target.llvm_cpu, target.llvm_features, codemodel="small", abiname=target.llvm_abi
    )
    leaves = [(Leaf(leaf, (size,), np.dtype("float32")),) for leaf in "xy"]
    lowered = Lowered(Signature(name, *leaves), target, ir, workspace, placements)
    code = machine.emit_object(llvm.parse_assembly(ir)) if target.backend == "object" else b"/* C */"
    return build_library(lowered, code, **options)


@pytest.mark.parametrize("target, gcc", [("cortex-m4f", "arm-none-eabi-gcc"), ("rv32imac", "riscv64-unknown-elf-gcc")])
@pytest.mark.parametrize("name", ["copy", "a_name_longer_than_an_archive_member_may_have"])
def test_gnu_ld_finds_the_function_through_the_index(target, gcc, name, tmp_path):
    if not shutil.which(gcc):
        pytest.skip(f"{gcc} is not installed")
    library = library_of(target=target, name=name)
    write_files(library.files, tmp_path)
    (tmp_path / "main.c").write_text(f'#include "{name}.h"\nint _start(void) {{ return {name}_run(0, 0, 0); }}\n')
    command = [
        gcc,
        *library.target.gcc_flags,
        "-ffreestanding",
        "-nostdlib",
        "-Wl,--fatal-warnings",
        "main.c",
    ]
    done = subprocess.run([*command, "-L.", f"-l{name}"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_riscv_attributes_are_left_out_for_older_linkers():
    code = archived_object(library_of(target="rv32imac").files["libcopy.a"])
    assert ".riscv.attributes" not in [section.name for section in Elf(code).file.iter_sections()]


def test_the_manifest_agrees_with_the_report():
    library = library_of(size=3, workspace=48, board=find_board("nucleo_f446re"))
    manifest, report = json.loads(library.files["copy.json"]), Report.of(library)
    assert (manifest["version"], manifest["board"], manifest["files"]) == (1, "nucleo_f446re", ["copy.h", "libcopy.a"])
    assert [manifest[key] for key in ("flash_bytes", "workspace_bytes")] == [report.flash_bytes, 48]
    assert report.ram_bytes == 48 + manifest["stack_bytes"] + 24
    assert manifest["inputs"][0] | {"name": "y", "role": "output"} == manifest["outputs"][0]
    assert "of 131,072" in str(report)


def test_flash_counts_constants():
    table = "@table = internal constant [1000 x i32] zeroinitializer\n@NAME_table = constant ptr @table"
    assert 4000 <= library_of(COPY + table).flash_bytes - library_of().flash_bytes <= 4032


def test_a_program_that_leaves_as_c():
    library = library_of(target="c")
    assert sorted(library.files) == ["copy.c", "copy.h", "copy.json"]
    assert library.flash_bytes > 0 and library.stack_bytes > 0


@pytest.mark.parametrize(
    "extra, message",
    [
        ("@NAME_count = global i32 1", "mutable globals"),
        ("define void @helper() nounwind { ret void }", "without its name: helper"),
        (
            "declare void @malloc()\ndefine void @NAME_x() nounwind { call void @malloc()\nret void }",
            "supplies: malloc",
        ),
    ],
)
def test_code_that_breaks_the_headers_promises_is_refused(extra, message):
    with pytest.raises(CompileError, match=message):
        library_of(COPY + extra)


def test_a_program_too_large_for_its_board_names_its_buffers(tmp_path):
    source = tmp_path / "filter.py"
    source.write_text("covariance @ observation.T\n")
    placements = (Placement(0, 6272, 0, 1, None), Placement(6272, 12544, 0, 1, Location(str(source), 1)))
    with pytest.raises(CompileError) as raised:
        library_of(target="cortex-m0plus", workspace=18816, placements=placements, board=find_board("bbcmicrobit"))
    assert str(raised.value).splitlines() == [
        "copy needs 18,824 bytes of RAM, and bbcmicrobit has 16,384",
        "  workspace 18,816, stack 0, arguments 8",
        "  largest buffers: 12,544 at filter.py:1 (covariance @ observation.T), 6,272 in the workspace, 4 for x",
        "  try: state=(0,) to update x in place, or a larger board (barejax boards)",
    ]


@pytest.mark.parametrize("memory", ["ram", "flash"])
def test_a_reserve_counts_to_the_byte(memory):
    board = find_board("nucleo_f446re")
    free = getattr(board, f"{memory}_bytes") - getattr(Report.of(library_of()), f"{memory}_bytes")
    library_of(board=board, **{f"reserve_{memory}": free})
    with pytest.raises(CompileError, match=f"(?i)bytes of {memory}.*of which {free + 1:,} are reserved"):
        library_of(board=board, **{f"reserve_{memory}": free + 1})


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_write_leaves_the_earlier_files(failure, tmp_path, monkeypatch):
    write_files({"a": b"old", "c": b"old"}, tmp_path)
    replace, calls = os.replace, iter([None, None, failure])

    def failing(source, destination):
        if error := next(calls, None):
            raise error
        replace(source, destination)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises((KeyboardInterrupt, CompileError)):
        write_files({"a": b"new", "b": b"new", "c": b"new"}, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old", "c": b"old"}


def test_files_keep_their_neighbours_and_may_be_executable(tmp_path):
    (tmp_path / "mine").write_text("kept")
    write_files({"run": b"", "lib/x.h": b"x"}, tmp_path, executable=["run"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lib", "mine", "run"]
    assert os.access(tmp_path / "run", os.X_OK) and not os.access(tmp_path / "lib/x.h", os.X_OK)
    with pytest.raises(CompileError, match="it is a file"):
        write_files({"a": b""}, tmp_path / "mine")
