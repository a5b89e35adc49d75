"""barejax targets and barejax boards."""

from __future__ import annotations

from argparse import Namespace

from barejax.cli.command import Command, Result
from barejax.support.text import table

_TESTED = {
    "untested": "untested",
    "compiled": "sources compiled",
    "emulated": "run in QEMU",
    "hardware": "run on hardware",
}


def _size(count: int | None) -> str:
    if count is None:
        return "-"
    return next(
        f"{count >> shift} {unit}" for shift, unit in ((20, "MiB"), (10, "KiB"), (0, "B")) if not count % (1 << shift)
    )


def _targets(arguments: Namespace) -> Result:
    from barejax.registry import all_targets

    targets = all_targets()
    keys = ("name", "description", "triples", "fpu", "float_abi", "float_abis", "kernel", "test_board")
    rows = [
        (
            t.name,
            t.fpu,
            "-" if t.is_host else " ".join(t.float_abis),
            t.kernel,
            next(iter(t.triples), "-"),
            t.description,
        )
        for t in targets
    ]
    text = table(("TARGET", "FPU", "FLOAT ABIS", "KERNELS", "TRIPLE", ""), rows, left=6)
    return Result(text, [{key: getattr(target, key) for key in keys} for target in targets])


def _boards(arguments: Namespace) -> Result:
    from barejax.registry import all_boards

    boards, rows, data = all_boards(), [], []
    for board in boards:
        official = board.platformio and board.platformio.platform
        official = official and official.removeprefix("https://github.com/").partition("/")[0]  # a fork, by its owner
        built_by = (
            "barejax"
            if board.firmware
            else official or ("-" if not board.fpga else "nextpnr" if board.fpga.pins else "Vitis HLS")
        )
        sizes = _size(board.flash_bytes), _size(board.ram_bytes)
        rows.append((board.name, board.target, *sizes, built_by, _TESTED[board.tested], board.description))
        keys = ("name", "names", "description", "target", "flash_bytes", "ram_bytes", "clock_hz", "tested")
        data.append({key: getattr(board, key) for key in keys} | {"platform": built_by})
    text = table(("BOARD", "TARGET", "FLASH", "RAM", "PLATFORM", "TESTED", ""), rows, left=7)
    if all(board.tested != "hardware" for board in boards):
        text += "\nNone of these has been tested on hardware."
    return Result(text, data)


TARGETS = Command("targets", "list the processors and back ends", lambda parser: None, _targets)
BOARDS = Command("boards", "list the boards, and how far each has been tested", lambda parser: None, _boards)
