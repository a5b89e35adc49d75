"""barejax build: the library, and firmware around it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from barejax.cli.check import Check, add_check_arguments, check
from barejax.cli.command import Command, Result
from barejax.cli.pages import report_page
from barejax.cli.progress import progress, remark
from barejax.cli.source import add_source_arguments, compile_source, load_source
from barejax.errors import CompileError

if TYPE_CHECKING:
    from barejax.deploy.firmware import Firmware
    from barejax.driver.inputs.examples import Samples, Source
    from barejax.driver.program import Program

_STAGE_SUFFIXES = {"llvm": "ll", "assembly": "s", "c": "c", "verilog": "stage.v"}  # every other stage is MLIR


def _configure(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", type=Path, default=Path("build"), metavar="DIR", help="default: build")
    group.add_argument(
        "--check", action="store_true", help="compare with the reference first: in QEMU, or without it on the host"
    )
    group.add_argument("--report", action="store_true", help="also write NAME.html: memory, instructions and plots")
    group.add_argument("--emit", action="append", default=[], metavar="STAGE", help="also write a stage, or `all`")
    group.add_argument("--no-firmware", action="store_true", help="write only the library")
    group.add_argument(
        "--synthesize", action="store_true", help="run Vitis HLS, or Yosys and nextpnr, on an FPGA design"
    )
    add_check_arguments(parser)


def _stage_files(program: Program, wanted: list[str]) -> dict[str, bytes]:
    stages = [stage for text in wanted for stage in (program.stages if text == "all" else text.split(","))]
    if unknown := [stage for stage in stages if stage not in program.stages]:
        raise CompileError(f"there is no stage {unknown[0]!r}; choose from {', '.join(program.stages)}, all")
    return {f"{program.name}.{s}.{_STAGE_SUFFIXES.get(s, 'mlir')}": program.stages[s].encode() for s in stages}


def _check_somewhere(program: Program, source: Source, samples: Samples, arguments: Namespace) -> Check:
    from barejax.deploy.run import missing_emulator

    emulator = missing_emulator(program.library.target)
    if not emulator:
        return check(program, samples, arguments)
    stand_in = compile_source(arguments, source, target="host", board=None, cpu=None, float_abi=None)
    return check(stand_in, samples, arguments, place=f"on the host, as {emulator} is not installed")


def _firmware(program: Program, samples: Samples) -> Firmware | None:
    from barejax.deploy.firmware import build_firmware, can_build_firmware

    library = program.library
    if not can_build_firmware(library):
        if library.board and library.target.has_machine_code:
            remark("note", f"firmware for {library.board.name} is built by PlatformIO: see `barejax package`")
        return None
    with progress("Linking the firmware"):
        if library.signature.methods:
            return build_firmware(library, program.driver)
        return build_firmware(library, program.driver, *program.captured.flatten(samples.arguments(samples.leaves[0])))


def _run(arguments: Namespace) -> Result:
    source = load_source(arguments)
    program = compile_source(arguments, source)

    from barejax.deploy.library.stale import write_build

    samples, library, folder = source.samples(program), program.library, arguments.output
    if arguments.synthesize and not library.target.is_fpga:
        raise CompileError(f"--synthesize is for an FPGA, not for {library.target.name}")
    files = _stage_files(program, arguments.emit)
    lines = [str(program.report)]
    data: dict[str, object] = program.report.as_dict() | {"firmware": None, "check": None, "files": []}
    is_replayed = arguments.check or arguments.report and len(samples.leaves) > 1
    outcome = _check_somewhere(program, source, samples, arguments) if is_replayed else None
    if outcome:
        lines.append(outcome.text)
        data["check"] = outcome.data
        if arguments.check and not outcome.passed:
            return Result("\n".join([*lines, "Nothing was written."]), data, exit_code=1)
    else:
        for note in samples.notes:
            remark("note", note)
    firmware = None if arguments.no_firmware else _firmware(program, samples)
    files |= firmware.files if firmware else {}
    if firmware and firmware.board:
        board, flash, ram = firmware.board.name, firmware.flash_bytes, firmware.ram_bytes
        data["firmware"] = {"board": board, "flash_bytes": flash, "ram_bytes": ram}
        lines.append(f"Firmware for {board}, with start-up and serial link: {flash:,} bytes of flash, {ram:,} of RAM.")
    if arguments.report:
        files[f"{program.name}.html"] = report_page(program, samples, outcome)
    for note in write_build(library, folder, files, firmware.executable if firmware else ()):
        remark("note", note)
    files |= library.files
    data["files"] = [str(folder / file) for file in sorted(files)]
    lines.append(f"Wrote {folder}/: {', '.join(sorted(files))}")
    if arguments.synthesize:
        from barejax.backends import synthesize

        with progress("Synthesising") as shown:
            synthesis = synthesize(library, folder, lambda activity: setattr(shown, "activity", activity))
        lines.append(str(synthesis))
        data["synthesis"] = synthesis.as_dict()
    return Result("\n".join(lines), data)


COMMAND = Command("build", "compile a function or a model to a C library and firmware", _configure, _run)
