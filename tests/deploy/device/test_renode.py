"""barejax's own firmware in Renode, whose cores and peripherals were modelled apart from QEMU's.

micromamba create -y -p ~/renode -c conda-forge renode-cli
RENODE_PREFIX=~/renode scripts/test -m sweep tests/deploy/device/test_renode.py
"""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.deploy.firmware import build_firmware
from barejax.support.processes import kill_group

pytestmark = pytest.mark.sweep

# Renode's description of the chip, what that lacks, the UART, and the commands that stand for its boot code.
CHIPS = {
    "netduinoplus2": (
        "stm32f4.repl",
        "usart6: UART.STM32_UART @ sysbus <0x40011400, +0x100>",
        "usart6",
        "cpu VectorTableOffset {origin}",
    ),
    "hifive1-revb": (
        "sifive-fe310.repl",
        "",
        "uart0",
        'sysbus Tag <0x10008000, 0x10008007> "oscillators, which are ready" 0xFFFFFFFF\ncpu PC {origin}',
    ),
}
WEIGHTS = np.random.default_rng(0).standard_normal((16, 16), np.float32)


@pytest.fixture(scope="module")
def prefix():
    folder = Path(os.environ.get("RENODE_PREFIX") or os.environ.get("CONDA_PREFIX") or "absent").expanduser()
    if not (folder / "share/renode-cli").is_dir():
        pytest.skip("RENODE_PREFIX names no environment with conda-forge's renode-cli")
    return folder


@contextlib.contextmanager
def in_renode(prefix, library, folder):
    """Gives the serial port. The monitor is on the standard input, so Renode opens no socket."""
    description, missing, uart, entry = CHIPS[library.board.name]
    # The last entry only names the registers, from a file that Renode would download.
    chip = (prefix / "share/renode-cli/platforms/cpus" / description).read_text().partition("\nsysbus:")[0]
    assert "://" not in chip and "using" not in chip
    (folder / "chip.repl").write_text(f"{missing}\n{chip}")
    (folder / "firmware.bin").write_bytes(build_firmware(library).files["firmware.bin"])
    origin, port = hex(library.board.firmware.flash_origin), folder / "uart"
    script = [
        "mach create",
        f"machine LoadPlatformDescription @{folder}/chip.repl",
        "logLevel 3",
        "cpu PerformanceInMips 1",  # a polled UART is slow to emulate, and bytes arrive in the emulator's time
        f'emulation CreateUartPtyTerminal "cable" "{port}" true',
        f"connector Connect sysbus.{uart} cable",
        f"sysbus LoadBinary @{folder}/firmware.bin {origin}",
        entry.format(origin=origin),
        "start",
    ]
    (folder / "board.resc").write_text("\n".join([*script, ""]))
    places = {"CONDA_PREFIX": prefix, "DOTNET_ROOT": prefix / "lib/dotnet", "XDG_CONFIG_HOME": folder, "TMPDIR": folder}
    environment = os.environ | {key: str(path) for key, path in places.items()} | {"DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
    command = [prefix / "bin/renode", "--disable-gui", "--console", "--plain", folder / "board.resc"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=0
        ) as run,
    ):
        try:
            deadline = time.monotonic() + 120
            while "Starting emulation" not in (said := (folder / "log").read_text()):
                assert run.poll() is None and time.monotonic() < deadline and "error" not in said.lower(), said
                time.sleep(0.2)
            yield port
        finally:
            kill_group(run.pid)


def connected(program, port):
    """Renode takes longer to start than a board is given."""
    for _ in range(20):
        with contextlib.suppress(barejax.RunError):
            return program.connect(port, timeout=120)
    return program.connect(port)


def step(state, x):
    state = 0.9 * state + jnp.tanh(WEIGHTS @ x)
    return state, jnp.argsort(state)[:4]


@pytest.mark.parametrize("board", CHIPS)
def test_the_firmware_boots_and_answers_as_in_qemu(board, prefix, tmp_path):
    state, inputs = np.zeros(16, np.float32), np.random.default_rng(1).standard_normal((3, 16), np.float32)
    program = barejax.compile(step, state, inputs[0], state=(0,), board=board)
    with in_renode(prefix, program.library, tmp_path) as port, connected(program, port) as device:
        for x in inputs:
            found, in_qemu, expected = device(state, x), program(state, x), step(state, x)
            np.testing.assert_array_equal(found[0], in_qemu[0])
            np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
            np.testing.assert_array_equal(found[1], expected[1])
            assert 0 < device.stack_used <= program.report.stack_bytes + 108  # the frame of SysTick, if it wraps
            state = found[0]
