"""What the boards' own frameworks, boot loaders and SDKs do to a build. The board files name their sources."""

import configparser
import io
import subprocess
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import barejax
from barejax import CompileError
from barejax.deploy.firmware import build_firmware
from barejax.deploy.library.archive import archived_object
from barejax.errors import BarejaxWarning
from barejax.packaging.contents import Contents
from barejax.packaging.example import platformio_ini
from barejax.packaging.package import write_package
from barejax.packaging.variants import other_variants
from barejax.registry import find_board
from tests.deploy.device.stand_ins import add_one

WEIGHTS, X = np.random.default_rng(0).standard_normal((32, 32), np.float32), np.ones(32, np.float32)


def net(x):
    return jnp.tanh(x @ WEIGHTS)


def run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("board", "key", "value"),
    [
        ("nrf52840_dk", "board_build.arduino.ldscript", "nrf52840_xxaa.ld"),
        ("bluepill_f103c8", "build_flags", "-DPIO_FRAMEWORK_ARDUINO_ENABLE_CDC"),
        ("blackpill_f411ce", "build_flags", "-DPIO_FRAMEWORK_ARDUINO_ENABLE_CDC"),
        ("rpipico2-riscv", "board_build.mcu", "rp2350-riscv"),
    ],
)
def test_a_project_has_its_boards_options(board, key, value):
    ini = configparser.ConfigParser()
    ini.read_string(platformio_ini(find_board(board)))
    assert ini[f"env:{board}"][key] == value


@pytest.mark.parametrize(
    ("board", "floats", "memory"),
    [("esp32dev", 16_000, "124,580"), ("pico", 33_000, "262,144"), ("uno_r4_minima", 3_100, "24,320")],
)
def test_what_the_framework_cannot_link_does_not_fit(board, floats, memory):
    with pytest.raises(CompileError, match=f"bytes of RAM, and {board} has {memory}"):
        barejax.compile(lambda x: x + 1, np.zeros(floats, np.float32), board=board)


def constants_by_section(archive):
    sections = ELFFile(io.BytesIO(archived_object(archive))).iter_sections()
    return {section.name for section in sections if section["sh_size"] >= WEIGHTS.nbytes and section["sh_flags"] == 2}


def test_a_teensy_keeps_constants_in_flash_and_counts_its_code_as_ram(tmp_path):
    program = barejax.compile(net, X, board="teensy41")
    assert constants_by_section(program.library.files["libnet.a"]) == {".progmem"}
    np.testing.assert_allclose(program(X), net(X), atol=1e-5)
    soft = barejax.compile(net, X, **other_variants(program.library)[-1]).library
    write_package(Contents([program.library, soft]), tmp_path)
    assert all(constants_by_section(path.read_bytes()) == {".progmem"} for path in tmp_path.rglob("libnet.a"))
    with pytest.raises(CompileError, match="runs the code from RAM, where it takes 32,768"):
        barejax.compile(lambda x: x + 1, np.zeros(62_000, np.float32), board="teensy41")


def test_the_stack_is_compared_with_what_the_framework_gives(tmp_path):
    with pytest.warns(BarejaxWarning, match=r"bytes of stack .* the framework of esp32dev gives 520"):
        library = barejax.compile(net, X, board=replace(find_board("esp32dev"), stack_bytes=520)).library
    with pytest.raises(CompileError, match="the framework of esp32dev gives 520"):
        write_package(Contents([library]), tmp_path)


def test_the_arduino_ide_finds_the_h743s_archive_under_either_name(tmp_path):
    single = replace(find_board("nucleo_h743zi"), fpu="single")
    write_package(Contents([add_one(board="nucleo_h743zi"), add_one(board=single)]), tmp_path, library_only=True)
    old, new = (tmp_path / f"src/cortex-m7/{unit}-sp-d16-hard/libprobe.a" for unit in ("fpv4", "fpv5"))
    assert old.read_bytes() == new.read_bytes()


BOOT_LOADER = """.syntax unified
.thumb
table: .fill 16, 4, 0x080F0101
.org 0x100
landed: movs r0, #0x18; ldr r1, =0x20024; bkpt 0xab   @ semihosting's exit, with a failure
.global _start
.thumb_func
_start: ldr r0, =0xE000ED08; ldr r1, =0x080F0000; str r1, [r0]
        ldr r0, =0x08000000; ldr r1, [r0]; mov sp, r1; ldr r1, [r0, #4]; bx r1
"""


def test_interrupts_reach_the_firmware_after_a_boot_loaders_jump(tmp_path):
    """As after `dfu-util ...:leave`. The first interrupt is SysTick's."""
    (tmp_path / "firmware.elf").write_bytes(build_firmware(add_one(board="netduinoplus2")).files["firmware.elf"])
    (tmp_path / "rom.s").write_text(BOOT_LOADER)
    run(
        *["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-nostdlib", "-Wl,-N,-Ttext=0x080F0000", "rom.s", "-o", "rom.elf"],
        cwd=tmp_path,
    )
    command = "timeout 60 qemu-system-arm -M netduinoplus2 -display none -serial null -semihosting -kernel firmware.elf"
    words = [*command.split(), "-device", "loader,file=rom.elf,cpu-num=0", "-d", "int"]
    with subprocess.Popen(words, cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as qemu:
        handler = next(line for line in qemu.stderr if "loaded new PC" in line)
        qemu.terminate()
    assert 0x08000000 < int(handler.split()[-1], 16) < 0x08010000


# ESP-IDF's two readings of a component: as a script, to learn what it requires, and then as a subdirectory.
EARLY = """set(CMAKE_BUILD_EARLY_EXPANSION 1)
macro(idf_component_register)
    message("registered")
    return()
endmacro()
include(net/CMakeLists.txt)"""
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(app C)
function(idf_component_register)
    cmake_parse_arguments(_ "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
    if(__SRCS)
        add_library(component STATIC ${__SRCS})
        target_include_directories(component PUBLIC ${__INCLUDE_DIRS})
    else()
        add_library(component INTERFACE)
        target_include_directories(component INTERFACE ${__INCLUDE_DIRS})
    endif()
    set(COMPONENT_LIB component PARENT_SCOPE)
endfunction()
set(ESP_PLATFORM 1)
set(COMPONENT_DIR ${CMAKE_SOURCE_DIR}/net)
add_subdirectory(net)
add_executable(app main.c)
target_link_libraries(app PRIVATE component)"""


@pytest.mark.parametrize(
    ("flags", "in_a_file", "message"),
    [
        ("-march=rv32imac -mabi=ilp32", False, "linking the archive for rv32imac/soft"),
        ("-march=rv32imac -mabi=ilp32", True, "linking the archive for rv32imac/soft"),
        ("-march=rv32im -mabi=ilp32", False, "gets portable C"),
    ],
)
def test_the_library_is_a_component_of_esp_idf(flags, in_a_file, message, tmp_path):
    builds = [add_one(board="esp32-c6-devkitc-1"), add_one("c")]
    write_package(Contents(builds), tmp_path / "net", library_only=True)
    main = '#include "probe.h"\nstatic float x[4], y[4]; int main(void) { return probe_run(x, y, 0); }'
    for name, text in {"early.cmake": EARLY, "CMakeLists.txt": PROJECT, "main.c": main, "cflags": flags}.items():
        (tmp_path / name).write_text(text)
    assert "registered" in run("cmake", "-P", "early.cmake", cwd=tmp_path)
    flags = f'@"{tmp_path}/cflags"' if in_a_file else flags
    toolchain = "-DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=riscv64-unknown-elf-gcc -DCMAKE_C_COMPILER_FORCED=1"
    assert message in run(
        "cmake", ".", *toolchain.split(), f"-DCMAKE_C_FLAGS={flags} --specs=picolibc.specs", cwd=tmp_path
    )
    run("cmake", "--build", ".", cwd=tmp_path)
    assert " T probe_run" in run("riscv64-unknown-elf-nm", "app", cwd=tmp_path)
