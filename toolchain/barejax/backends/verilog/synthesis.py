"""Yosys on a saved module and, for an ECP5 board, nextpnr down to a bitstream."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from barejax.errors import CompileError
from barejax.registry import Board
from barejax.support.text import table

LOG = "synthesis.log"
_TIMEOUT_SECONDS = 7200
_ECP5_PART = re.compile(r"LFE5U-(\d\d)F-(\d)BG(\d+)[CI]", re.IGNORECASE)
_REMEDIES = {"yosys": "apt install yosys, or brew install yosys"}
# For each family: its command, and how many of each resource a cell takes.
_ECP5 = (
    "synth_ecp5",
    {
        "luts": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "flip_flops": {"TRELLIS_FF": 1},
        "dsps": {"MULT18X18D": 1},
        "bram_18k": {"DP16KD|PDPW16KD": 1},
    },
)
_AMD = (
    "synth_xilinx -flatten -noiopad -noclkbuf",
    {
        "luts": {r"LUT\d|INV|SRL\w+|RAM\d+X1S": 1, r"RAM\d+X1D": 2, r"RAM\d+M": 4},
        "flip_flops": {"FD[RSCP]E": 1},
        "dsps": {"DSP48E.": 1},
        "bram_18k": {"RAMB18E.": 1, "RAMB36E.": 2},
    },
)


@dataclass(frozen=True)
class Synthesis:
    subject: str
    luts: int
    flip_flops: int
    dsps: int
    bram_18k: int
    megahertz: float | None = None  # after routing
    bitstream: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        counts = {
            "LUTs": self.luts,
            "flip-flops": self.flip_flops,
            "DSPs": self.dsps,
            "18 Kb block RAMs": self.bram_18k,
        }
        rows = [(name, f"{count:,}") for name, count in counts.items()]
        rows += [("highest clock rate, MHz", f"{self.megahertz:.1f}")] if self.megahertz else []
        return table((self.subject, ""), rows, indent="  ") + (f"\nWrote {self.bitstream}" if self.bitstream else "")


def find_tool(name: str) -> str | None:
    """A native build, or else the one from PyPI, which lies beside Python."""
    path = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    return shutil.which(name, path=path) or shutil.which(f"yowasp-{name}", path=path)


def _run(name: str, arguments: Sequence[str], folder: Path) -> None:
    """Paths are relative to `folder`, as the builds from PyPI cannot see all of the file system."""
    if not (tool := find_tool(name)):
        raise CompileError(
            f"{name} is not installed\n  try: " + _REMEDIES.get(name, 'pip install ".[fpga]" in a clone')
        )
    with (folder / LOG).open("ab") as log:
        try:
            done = subprocess.run(
                [tool, *arguments],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(
                f"{name} did not finish in {_TIMEOUT_SECONDS} s; its output is in {folder / LOG}"
            ) from None
    if done.returncode:
        errors = [line for line in (folder / LOG).read_text(errors="replace").splitlines() if line.startswith("ERROR")]
        raise CompileError("\n  ".join([f"{name} failed; its output is in {folder / LOG}", *errors[:5]]))


def synthesize(folder: Path, name: str, board: Board | None, announce: Callable[[str], None]) -> Synthesis:
    part = board.fpga.part if board and board.fpga else None
    ecp5 = _ECP5_PART.fullmatch(part or "")
    is_wrapped = bool(ecp5 and board and board.fpga and board.fpga.pins and (folder / f"{name}.lpf").exists())
    (command, resources), top = _AMD if part and not ecp5 else _ECP5, f"{name}_uart" if is_wrapped else name
    for stale in (LOG, f"{name}.bit"):
        (folder / stale).unlink(missing_ok=True)

    announce("Running Yosys")
    sources = " ".join(dict.fromkeys([f"{name}.v", f"{top}.v"]))
    _run("yosys", ["-p", f"read_verilog -sv {sources}; {command} -top {top}; write_json {name}.netlist"], folder)
    cells = [
        cell["type"] for cell in json.loads((folder / f"{name}.netlist").read_text())["modules"][top]["cells"].values()
    ]
    luts, flip_flops, dsps, rams = [
        sum(n for cell in cells for kind, n in kinds.items() if re.fullmatch(kind, cell))
        for kinds in resources.values()
    ]
    result = Synthesis(f"{top} on {part or 'an ECP5'}, by Yosys", luts, flip_flops, dsps, rams)
    if not (ecp5 and is_wrapped):
        return result

    announce("Placing and routing")
    device = [f"--{ecp5[1]}k", "--speed", ecp5[2], "--package", f"CABGA{ecp5[3]}", "--lpf", f"{name}.lpf"]
    outputs = ["--textcfg", f"{name}.config", "--report", f"{name}.timing"]
    _run("nextpnr-ecp5", [*device, "--json", f"{name}.netlist", *outputs], folder)  # it fails if the clock is not met
    announce("Packing the bitstream")
    _run("ecppack", ["--compress", f"{name}.config", f"{name}.bit"], folder)
    rate = min(clock["achieved"] for clock in json.loads((folder / f"{name}.timing").read_text())["fmax"].values())
    return dataclasses.replace(
        result, subject=f"{result.subject} and nextpnr", megahertz=rate, bitstream=str(folder / f"{name}.bit")
    )
