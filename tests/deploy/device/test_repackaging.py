import json

import pytest

from barejax import CompileError
from barejax.packaging.contents import Contents
from barejax.packaging.package import write_package
from tests.deploy.device.stand_ins import add_one

HEADER = "lib/probe/src/probe.h"


def package(folder, board="pico", *, length=4, name="probe", **options):
    return write_package(Contents([add_one(board=board, length=length, name=name)]), folder, **options)


def snapshot(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_packaging_again_keeps_every_edit(tmp_path):
    package(tmp_path)
    for path in ("platformio.ini", "src/main.cpp", HEADER, "test/test_vectors/probe_vectors.h"):
        append(tmp_path / path, "\n\n")
    (tmp_path / "src/motor.cpp").write_text("// mine")
    (tmp_path / ".gitignore").unlink()
    before = snapshot(tmp_path)
    assert len(package(tmp_path).notes) == 4
    assert snapshot(tmp_path) == before


def test_a_changed_program_replaces_its_own_files_and_loses_nothing(tmp_path):
    package(tmp_path)
    append(tmp_path / "platformio.ini", "; mine\n")
    append(tmp_path / HEADER, "// mine\n")
    package(tmp_path, "nucleo_f446re", length=7)
    files = snapshot(tmp_path)
    assert b"PROBE_X_LENGTH 7" in files[HEADER] and files[f"{HEADER}.edited"].endswith(b"// mine\n")
    assert files["platformio.ini"].endswith(b"; mine\n") and b"nucleo_f446re" in files["platformio.ini.new"]
    assert [path for path in files if path.endswith(".a")] == ["lib/probe/src/cortex-m4/fpv4-sp-d16-hard/libprobe.a"]


def test_another_kind_of_board_leaves_one_main(tmp_path):
    package(tmp_path)
    package(tmp_path, "bbcmicrobit")
    assert [path.name for path in (tmp_path / "src").iterdir()] == ["main.c"]
    append(tmp_path / "src/main.c", "// mine\n")
    package(tmp_path)
    assert [path.name for path in (tmp_path / "src").iterdir()] == ["main.c"]
    assert not (tmp_path / "barejax_platform").exists()


def test_an_existing_project_keeps_its_main_and_its_settings(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/blink.cpp").write_text("void setup() {}")
    (tmp_path / "platformio.ini").write_text("[env:mine]")
    package(tmp_path)
    assert [path.name for path in (tmp_path / "src").iterdir()] == ["blink.cpp"]
    assert (tmp_path / "platformio.ini").read_text() == "[env:mine]"


def test_programs_gather_until_they_are_replaced(tmp_path):
    package(tmp_path, library_only=True)
    assert package(tmp_path, name="second", library_only=True).programs == ["probe", "second"]
    assert "includes=probe.h,second.h" in (tmp_path / "library.properties").read_text()
    assert package(tmp_path, name="third", library_only=True, replace=True).programs == ["third"]
    assert not [path for path in snapshot(tmp_path) if "second" in path or "probe" in path]


def test_what_cannot_be_packaged_changes_nothing(tmp_path):
    package(tmp_path)
    before = snapshot(tmp_path)
    for attempt, message in {
        lambda: package(tmp_path, library_only=True): "holds a project",
        lambda: package(tmp_path, name="Probe"): "whose macros would be",
        lambda: write_package(Contents([add_one("host")]), tmp_path): "host has no package",
        lambda: write_package(Contents([add_one("c")], constants_section='a"b'), tmp_path): "cannot name a section",
    }.items():
        with pytest.raises(CompileError, match=message):
            attempt()
    assert snapshot(tmp_path) == before
    record = json.loads(before[".barejax.json"])
    for change, message in (({"version": 2}, "has the version 2"), ({"hashes": {"../x": ""}}, "is damaged")):
        (tmp_path / ".barejax.json").write_text(json.dumps(record | change))
        with pytest.raises(CompileError, match=message):
            package(tmp_path)
