"""Compiled programs, packaged, in the hands of the GNU tools."""

import json
import subprocess
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import barejax
from barejax.deploy.firmware import build_firmware
from barejax.packaging.contents import Contents, Vector
from barejax.packaging.package import write_package
from barejax.packaging.upload import virtual_board
from barejax.packaging.variants import folder, other_variants, selection_rules
from barejax.registry import all_boards, find_board, find_target

WEIGHTS = np.random.default_rng(0).standard_normal((24, 24), np.float32)
STATE, X = np.ones(24, np.float32), np.linspace(-1, 1, 24, dtype=np.float32)
OFFICIAL = [board for board in all_boards() if board.platformio and board.platformio.platform]
PREFIXES = {"arm": "arm-none-eabi-", "riscv": "riscv64-unknown-elf-", "neutral": ""}
APPENDED = {"nano33ble": ("-mfloat-abi=soft", "-mfpu=fpv4-sp-d16")}  # by PlatformIO's builder for mbed
STRICT = ["-Wall", "-Wextra", "-Werror"]
M4 = "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi="


def step(state, x):
    return state + x, jnp.tanh(WEIGHTS @ (state + x))


def run(*words, cwd=None, **more):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=60, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def compiled(**options):
    return barejax.compile(step, STATE, X, state=(0,), name="net", **options)


@pytest.fixture(scope="module")
def portable():
    return compiled(target="c").library


@pytest.fixture(scope="module")
def program():
    return compiled(board="nucleo_f446re")


@pytest.fixture(scope="module")
def project(program, portable, tmp_path_factory):
    builds = [program.library, *(compiled(**options).library for options in other_variants(program.library)), portable]
    vectors = [Vector([STATE, X], expected=dict(zip(("state", "result1"), step(STATE, X))))]
    write_package(Contents(builds, vectors, constants_section=".weights"), path := tmp_path_factory.mktemp("net"))
    return path


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (M4 + "hard", "archive for cortex-m4/fpv4-sp-d16-hard"),
        (M4 + "softfp", "archive for cortex-m4/fpv4-sp-d16-softfp"),
        (M4 + "soft", "archive for cortex-m4/soft"),
        ("-mcpu=cortex-m3 -mthumb", "Notice: net has no archive"),
    ],
)
def test_one_library_links_and_runs_under_each_float_abi(flags, message, project, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.13)
        project(app C)
        add_subdirectory({project}/lib/net net)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE barejax::net)
        target_link_options(app PRIVATE --oslib=semihost --crt0=semihost
            -Wl,--defsym=__flash=0,--defsym=__flash_size=0x100000,--defsym=__ram=0x20000000,--fatal-warnings)""")
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>
        #include "net.h"
        static float state[24], x[] = {{{", ".join(f"{value!s}f" for value in X)}}}, y[24];
        static net_workspace_t workspace;
        int main(void) {{
            net_init(state);
            int status = net_run(state, x, y, &workspace);
            for (int i = 0; i < 24; i++) printf("%d ", (int)(y[i] * 1e6f));
            return status;
        }}""")
    toolchain = ["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_C_COMPILER=arm-none-eabi-gcc", "-DCMAKE_C_COMPILER_FORCED=1"]
    said = run("cmake", ".", *toolchain, f"-DCMAKE_C_FLAGS={flags} --specs=picolibc.specs", cwd=tmp_path)
    without_fpu = not flags.endswith(("hard", "softfp"))
    assert message in said and ("SLOWER" in said) == without_fpu
    assert ("does not use the single-precision FPU" in run("cmake", "--build", ".", cwd=tmp_path)) == without_fpu
    qemu = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-semihosting", "-kernel", "app"]
    found = np.array(run(*qemu, cwd=tmp_path).splitlines()[-1].split(), float) / 1e6
    np.testing.assert_allclose(found, step(STATE, X)[1], atol=2e-5)
    weights = ELFFile.load_from_path(tmp_path / "app").get_section_by_name(".weights")
    assert weights["sh_size"] >= WEIGHTS.nbytes


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-mcpu=cortex-m0", "cortex-m0plus"),
        ("-mcpu=cortex-m7 -mfloat-abi=hard", "cortex-m7/fpv5-d16-hard"),
        ("-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-sp-d16", "cortex-m7/fpv5-sp-d16-hard"),
        ("-mcpu=cortex-m4 -mfloat-abi=hard", "cortex-m4/fpv4-sp-d16-hard"),
        ("-mcpu=cortex-m33 -mfloat-abi=softfp", "cortex-m33/fpv5-sp-d16-softfp"),
        ("-mcpu=cortex-m55 -mfloat-abi=hard", "cortex-m55/hard"),
        ("-mcpu=cortex-m55+nomve -mfloat-abi=hard", "cortex-m33/fpv5-sp-d16-hard"),
        ("-mcpu=cortex-m33+nodsp", "cortex-m3"),
        ("-mcpu=cortex-m4 -mfloat-abi=hard -mno-unaligned-access", None),
        ("-mcpu=cortex-m3 -mno-unaligned-access", "cortex-m0plus"),
        ("-mcpu=cortex-a7 -mfloat-abi=hard", None),
        ("-march=rv32imafc -mabi=ilp32f", "rv32imafc/hard"),
        ("-march=rv32imafc -mabi=ilp32", "rv32imafc/softfp"),
        ("-march=rv32imc -mabi=ilp32", "rv32imc/soft"),
        ("-march=rv32im -mabi=ilp32", None),
        ("-march=rv64imac -mabi=lp64", None),
    ],
)
def test_no_archive_is_chosen_that_the_core_cannot_run(flags, expected):
    """The archives are offered with the most demanding first, so the first that is accepted shows what was refused."""
    order = [
        "cortex-m55",
        "cortex-m33",
        "cortex-m7",
        "cortex-m4f",
        "cortex-m3",
        "cortex-m0plus",
        "rv32imc",
        "rv32imafc",
    ]
    targets = [find_target(name, float_abi=abi) for name in order for abi in find_target(name).float_abis]
    if "m55+" not in flags:
        targets.insert(3, find_target(board="teensy41"))
    cpu = flags.split()[0].partition("=")[2].partition("+")[0].replace("-", "_")
    gcc = PREFIXES["riscv" if "-march" in flags else "arm"] + "gcc"
    chosen = run(gcc, *flags.split(), f"-DBAREJAX_CPU_{cpu}", "-E", "-P", "-", input=selection_rules(targets))
    assert chosen.strip() == (f'barejax_archive "{expected}"' if expected else "")


def includes(project):
    return [f"-I{path}" for path in (Path(__file__).parent, project / "lib/net/src", project / "lib/barejax_service")]


@pytest.mark.parametrize("board", OFFICIAL, ids=lambda board: board.name)
def test_projects_for_official_platforms(board, portable, pio, tmp_path):
    library = compiled(board=board).library
    builds = [library] if library.target.is_host else [library, portable]
    write_package(Contents(builds, [Vector([STATE, X], expected={"state": STATE + X})]), tmp_path)
    ((_, options),) = json.loads(pio(tmp_path, "project", "config", "--json-output"))
    assert dict(options).items() >= {"board": board.platformio.id, "platform": board.platformio.platform}.items()

    architecture = library.target.architecture
    unflags = dict(options).get("build_unflags", [])
    flags = [flag for flag in board.platformio.cpu_flags + APPENDED.get(board.name, ()) if flag not in unflags]
    flags += [*STRICT, *includes(tmp_path), *["-DESP32"] * board.name.startswith("esp32")]
    gcc = [PREFIXES[architecture] + "gcc", *flags, *["--specs=picolibc.specs"] * (architecture != "neutral"), "-c"]
    run(*gcc, "-std=gnu99", *tmp_path.rglob("*.c"), cwd=tmp_path)
    run(
        *gcc,
        "-std=gnu++11",
        "-include",
        "Arduino.h",
        "-xc++",
        *tmp_path.rglob("*.cpp"),
        *tmp_path.rglob("*.ino"),
        cwd=tmp_path,
    )
    if architecture != "neutral":
        cpu = f"-DBAREJAX_CPU_{library.target.llvm_cpu.replace('-', '_')}"
        targets = [
            library.target,
            *(find_target(board=o["board"], float_abi=o["float_abi"]) for o in other_variants(library)),
        ]
        chosen = run(*gcc[:-1], cpu, "-E", "-P", "-", input=selection_rules(targets, library.target))
        assert chosen.strip() == f'barejax_archive "{folder(library.target)}"'


def test_the_arduino_project_serves_calls(program, project, tmp_path):
    (tmp_path / "arduino.cpp").write_text('#define MOCK_MAIN\n#include "Arduino.h"')
    sources = [tmp_path / "arduino.cpp", project / "src/main.cpp", *project.glob("lib/barejax_service/*.c*")]
    layout = "-Wl,--defsym=__flash=0,--defsym=__flash_size=0x100000,--defsym=__ram=0x20000000"
    flags = [*(M4 + "softfp").split(), "--specs=picolibc.specs", "-Os", "-fno-exceptions", *includes(project), layout]
    archive = project / "lib/net/src/cortex-m4/fpv4-sp-d16-softfp/libnet.a"
    run("arm-none-eabi-gcc", *flags, *sources, archive, cwd=tmp_path)
    run("arm-none-eabi-objcopy", "-O", "ihex", "a.out", "flash.hex", cwd=tmp_path)
    with virtual_board(tmp_path / "flash.hex", find_board("mps2-an386")) as port, program.connect(port) as board:
        for found, expected in zip(board(STATE, X), step(STATE, X), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)
        assert board.cycles is not None and board.stack_used is None


@pytest.mark.parametrize("board", ["bbcmicrobit", "stm32vldiscovery", "netduinoplus2", "hifive1-revb", "mps3-an547"])
def test_firmware_for_x_plus_1_is_small(board):
    firmware = build_firmware(barejax.compile(lambda x: x + 1, np.float32(0), board=board).library)
    assert firmware.flash_bytes < 4096 and firmware.ram_bytes < 1024
