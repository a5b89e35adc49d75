import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from barejax import CompileError
from barejax.deploy.firmware import build_firmware, can_build_firmware
from barejax.deploy.firmware.runtime import all_runtime_files, runtime_files
from barejax.deploy.firmware.store import write_tree
from barejax.registry import all_boards, find_target
from tests.deploy.device.stand_ins import add_one, leaf, stand_in, with_body

STRICT = ["-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion", "-std=c11"]
GCC = {"arm": "arm-none-eabi-gcc", "riscv": "riscv64-unknown-elf-gcc"}
DRIVERS = {(b.firmware.uart, b.firmware.counter): b for b in all_boards() if b.firmware}


@pytest.mark.parametrize("board", DRIVERS.values(), ids=lambda board: board.name)
def test_gcc_builds_the_runtime_without_a_warning(board, tmp_path):
    """clang builds it with -Wall -Wextra -Werror for every image."""
    target = find_target(board=board)
    write_tree(files := all_runtime_files(board, target, emulated=False), tmp_path)
    write_tree(more := runtime_files("baremetal/serve.c", "baremetal/uart/semihosting.c"), tmp_path)
    sources = [name for name in files | more if name.endswith(".c")]
    command = [GCC[target.architecture], *target.gcc_flags, *STRICT, "-Os", "-ffreestanding", "-I.", "-c", *sources]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_gcc_builds_the_hosts_runtime_without_a_warning(tmp_path):
    write_tree(files := runtime_files("host/*", "link/*", "packaging/test/*.[ch]"), tmp_path)
    sources = [name for name in files if name.endswith(".c")]
    subprocess.run(["gcc", *STRICT, "-O2", "-c", *sources], cwd=tmp_path, check=True)


def test_image_formats_agree_with_objcopy(tmp_path):
    table = "const int32_t table[20000] = {1, 2, [19999] = 3}; int32_t counter = 5;"
    library = with_body("y[0] = table[x[0]] + counter++", board="netduinoplus2", before=table)
    firmware = build_firmware(replace(library, board=replace(library.board, uf2_family=0x57755A57)))
    write_tree(firmware.files, tmp_path)
    for source, kind in (("firmware.elf", "elf32-littlearm"), ("firmware.hex", "ihex")):
        command = ["arm-none-eabi-objcopy", "-I", kind, "-O", "binary", "--gap-fill=0xff", source, "gnu.bin"]
        subprocess.run(command, cwd=tmp_path, check=True)
        assert (tmp_path / "gnu.bin").read_bytes() == firmware.files["firmware.bin"]
    blocks = list(struct.iter_unpack("<4s7I256s220xI", firmware.files["firmware.uf2"]))
    for number, block in enumerate(blocks):
        header = (b"UF2\n", 0x9E5D5157, 0x2000, 0x08000000 + 256 * number, 256, number, len(blocks), 0x57755A57)
        assert (block[:8], block[9]) == (header, 0x0AB16F30)
    assert b"".join(block[8] for block in blocks).startswith(firmware.files["firmware.bin"])


def test_firmware_that_does_not_fit_says_by_how_much():
    with pytest.raises(CompileError, match=r"needs 8,\d{3} bytes of RAM, and stm32vldiscovery has 8,192"):
        build_firmware(add_one(board="stm32vldiscovery", length=980))
    table = "const int32_t table[32700] = {1, 2};"
    with pytest.raises(CompileError, match=r"needs 13\d,\d{3} bytes of flash, and stm32vldiscovery has 131,072"):
        build_firmware(with_body("y[0] = table[x[0]]", board="stm32vldiscovery", before=table))
    assert not can_build_firmware(library := add_one(board="pico"))
    with pytest.raises(CompileError, match="no start-up code for pico"):
        build_firmware(library)


@pytest.mark.parametrize("target", ["host", "c"])
def test_the_hosts_executable_takes_numbers_and_files(target, tmp_path):
    source = """int32_t NAME_run(const float *x, const int8_t *k, float *y, int8_t *m, void *workspace) {
        y[0] = x[0] * *k, y[1] = x[1] * *k, *m = -*k;
        return *k ? 0 : -3;
    }"""
    library = stand_in(source, [leaf("x", "f4", 2), leaf("k", "i1")], [leaf("y", "f4", 2), leaf("m", "i1")], target)
    firmware = build_firmware(library, inputs=[np.array([0.1, 2], "f4"), np.int8(2)])
    write_tree(firmware.files | {"x.csv": "1.5\r\n-inf\r\n"}, tmp_path)
    (tmp_path / "probe").chmod(0o755)

    def run(*words):
        done = subprocess.run(["./probe", *words], cwd=tmp_path, env={}, capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).partition("\n  --help")[0]

    assert run() == (0, "y = 0.200000003, 4\nm = -2\n")
    assert run("@x.csv", "-3") == (0, "y = -4.5, inf\nm = 3\n")
    assert run("1,2", "0") == (1, "error: probe_run returned -3\n")
    assert run("1", "1") == (2, "error: x: too few numbers")
    assert run("1,2") == (2, "error: k: this argument is missing")
    assert run("1,2", "128") == run("1,2", "1.5") == (2, "error: k: a number is not of its type, or is out of range")
    assert "x: float32[2]" in run("--help")[1]
