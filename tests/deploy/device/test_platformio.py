"""The real `pio`, on projects for the local platform."""

import os
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from barejax.deploy.run import Device
from barejax.packaging.contents import Contents, Vector
from barejax.packaging.package import write_package
from barejax.packaging.upload import virtual_board
from barejax.registry import find_board, find_target
from tests.deploy.device.stand_ins import add_one, running_sum

X = np.array([0.5, -2, np.inf, np.nan], np.float32)


def add_one_contents(board):
    """Each variant has a workspace of another size."""
    abis = find_target(board=board).float_abis
    builds = [add_one(board=board, float_abi=abi, workspace=64 + 32 * n) for n, abi in enumerate(abis)]
    return Contents([*builds, add_one("c")], [Vector([X], expected={"y": X + 1})])


def call_uploaded(library, project, inputs):
    with virtual_board(project / ".pio/build/qemu/qemu_flash.hex", library.board) as port:
        return Device(library, port).call(inputs).results


@pytest.mark.parametrize("board", ["bbcmicrobit", pytest.param("hifive1-revb", marks=pytest.mark.sweep)])
def test_run_upload_test_and_pack(board, pio, tmp_path):
    project, contents = tmp_path / "my project", add_one_contents(board)
    counts = np.arange(3, dtype=np.int32)
    second = running_sum(board=board, length=3, name="total")
    write_package(contents, project)
    write_package(Contents([second], [Vector([counts, counts], expected={"total": 2 * counts})]), project)

    assert "probe: linking the archive for" in pio(project, "run")
    assert {"firmware.elf", "firmware.bin", "firmware.hex"} <= set(os.listdir(project / ".pio/build/qemu"))
    assert "answers on the serial link" in pio(project, "run", "-t", "upload")
    np.testing.assert_array_equal(call_uploaded(contents.library, project, [X])[0], X + 1)
    assert call_uploaded(second, project, [counts, counts])[0].tolist() == [0, 2, 4]

    assert "2 test cases: 2 succeeded" in pio(project, "test")
    with virtual_board(project / ".pio/build/qemu/qemu_flash.hex", find_board(board)) as port:
        as_hardware = ["-e", board, "--without-building", "--without-uploading", "--test-port", port]
        assert "2 test cases: 2 succeeded" in pio(project, "test", *as_hardware)
    vectors = project / "test/test_vectors/probe_vectors.h"
    vectors.write_text(vectors.read_text().replace("1.5f, -1.0f", "1.5f, -1.001f"))
    assert "y[1] is not the expected value" in pio(project, "test", fails=True)

    pio(project, "pkg", "pack", "lib/probe")
    with tarfile.open(project / "probe-1.0.0.tar.gz") as packed:
        library = project / "lib/probe"
        written = {path.relative_to(library).as_posix() for path in library.rglob("*") if path.is_file()}
        assert set(packed.getnames()) == written


def test_the_library_follows_the_builds_float_flags(pio, tmp_path):
    contents = add_one_contents("netduinoplus2")
    write_package(contents, tmp_path / "first")
    pio(tmp_path / "first", "run")
    # A copy, with the first one's .pio in it, has to use its own platform.
    project = shutil.copytree(tmp_path / "first", tmp_path / "second")
    (tmp_path / "first/barejax_platform/builder/main.py").write_text("raise SystemExit(1)")
    ini = (project / "platformio.ini").read_text()
    for flags, message in {
        "": "archive for cortex-m4/fpv4-sp-d16-hard",
        "-mfloat-abi=softfp": "archive for cortex-m4/fpv4-sp-d16-softfp",
        "-mfloat-abi=soft": "archive for cortex-m4/soft",
        "-mcpu=cortex-m3 -mfloat-abi=soft": "Notice: probe has no archive",
    }.items():
        (project / "platformio.ini").write_text(ini.replace("[env]\n", f"[env]\nbuild_flags = {flags}\n"))
        assert message in pio(project, "run", "-t", "upload")
        np.testing.assert_array_equal(call_uploaded(contents.library, project, [X])[0], X + 1)


def test_a_cpp_main_with_a_constructor(pio, tmp_path):
    board = replace(find_board("stm32vldiscovery"), uf2_family=0x5EE21072)
    write_package(add_one_contents(board), tmp_path)
    (tmp_path / "src/main.c").unlink()
    (tmp_path / "src/main.cpp").write_text("""#include "barejax_port.h"
    #include "probe.h"
    static probe_workspace_t workspace;
    static struct Five { float y[4]; Five() { float x[4] = {4}; probe_run(x, y, &workspace); } } five;
    int main() { barejax_port_write('0' + (int)five.y[0]); barejax_port_write('\\n'); }""")
    assert "and writes:\n5" in pio(tmp_path, "run", "-t", "upload")
    assert (tmp_path / ".pio/build/qemu/firmware.uf2").read_bytes().startswith(b"UF2")
