"""barejax package, flash, targets and boards."""

from __future__ import annotations

import contextlib
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barejax.cli.check import add_check_arguments, check
from barejax.cli.command import Command, Result
from barejax.cli.progress import progress, remark
from barejax.cli.source import add_source_arguments, compile_source, load_source
from barejax.errors import CompileError

if TYPE_CHECKING:
    from barejax.inputs.examples import Samples, Source
    from barejax.packaging.contents import Contents
    from barejax.program import Program

_TESTED = {
    "untested": "untested",
    "compiled": "sources compiled",
    "emulated": "run in QEMU",
    "hardware": "run on hardware",
}


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in [heading, *rows])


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
    text = _table(("TARGET", "FPU", "FLOAT ABIS", "KERNELS", "TRIPLE", ""), rows)
    return Result(text, [{key: getattr(target, key) for key in keys} for target in targets])


def _boards(arguments: Namespace) -> Result:
    from barejax.registry import all_boards

    boards, rows, data = all_boards(), [], []
    for board in boards:
        official = board.platformio and board.platformio.platform
        built_by = "barejax" if board.firmware else official or ("Vitis HLS" if board.fpga else "-")
        sizes = _size(board.flash_bytes), _size(board.ram_bytes)
        rows.append((board.name, board.target, *sizes, built_by, _TESTED[board.tested], board.description))
        keys = ("name", "names", "description", "target", "flash_bytes", "ram_bytes", "clock_hz", "tested")
        data.append({key: getattr(board, key) for key in keys} | {"platform": built_by})
    text = _table(("BOARD", "TARGET", "FLASH", "RAM", "PLATFORM", "TESTED", ""), rows)
    if all(board.tested != "hardware" for board in boards):
        text += "\nNone of these has been tested on hardware."
    return Result(text, data)


def _contents(arguments: Namespace, source: Source, program: Program, samples: Samples) -> Contents:
    from barejax.packaging.contents import Contents
    from barejax.packaging.samples import sample_vectors
    from barejax.packaging.variants import other_variants
    from barejax.reporting.comparison import Tolerance

    builds, unreserved = [program.library], {"reserve_ram": 0, "reserve_flash": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given for the first build
        for options in other_variants(program.library):
            builds.append(compile_source(arguments, source, **options, **unreserved).library)
        if not program.library.target.is_host:
            try:
                portable = {"target": "c", "board": None, "cpu": None, "float_abi": None}
                builds.append(compile_source(arguments, source, **portable, **unreserved).library)
            except CompileError as error:
                remark("note", f"the library has no portable C to fall back on: {error}")
    vectors = sample_vectors(program, samples)
    if not vectors[0].expected:
        remark("note", "there is no reference to compare with, so `pio test` checks only the program's status")
    return Contents(
        builds, vectors, Tolerance(arguments.rtol, arguments.atol), program._driver, arguments.constants_section
    )


def _add_package_arguments(parser: ArgumentParser, default: str) -> Any:
    add_source_arguments(parser)
    group = parser.add_argument_group("package")
    group.add_argument("-o", "--output", type=Path, metavar="DIR", help=f"the project's folder; default: {default}")
    group.add_argument("--constants-section", metavar="NAME", help="put the constants in this section")
    group.add_argument("--replace", action="store_true", help="drop the other programs that DIR holds")
    add_check_arguments(parser)
    return group


def _configure_package(parser: ArgumentParser) -> None:
    group = _add_package_arguments(parser, "build/NAME")
    group.add_argument("--library-only", action="store_true", help="write the library alone, for an existing project")


def _check_options(arguments: Namespace) -> None:
    """What can be refused before anything is compiled."""
    from barejax.packaging.package import check_target
    from barejax.packaging.sections import check_section_name
    from barejax.registry import find_target

    check_target(find_target(arguments.target, cpu=arguments.cpu, float_abi=arguments.float_abi, board=arguments.board))
    if arguments.constants_section is not None:
        check_section_name(arguments.constants_section)


def _package(arguments: Namespace) -> Result:
    from barejax.packaging.package import write_package

    _check_options(arguments)
    source = load_source(arguments)
    program = compile_source(arguments, source)
    contents = _contents(arguments, source, program, source.samples(program))
    folder = arguments.output or Path("build", contents.name)
    with progress("Writing the package"):
        package = write_package(contents, folder, arguments.library_only, arguments.replace)
    for note in package.notes:
        remark("note", note)
    held = ", ".join(package.programs)
    if package.board:
        text = f"Wrote a project for {package.board.name} with {held} to {folder}/. There: pio run, pio test"
    else:
        text = f"Wrote a library with {held} to {folder}/. Put it in a project's lib/ folder."
    data = {"folder": folder, "library": package.library_folder, "programs": package.programs, "notes": package.notes}
    return Result(f"{program.report}\n{text}", program.report.as_dict() | {"package": data})


def _configure_flash(parser: ArgumentParser) -> None:
    _add_package_arguments(parser, "build/flash/BOARD")
    group = parser.add_argument_group("upload")
    group.add_argument("--port", help="the board's serial port; default: the only USB one")
    group.add_argument("--bootloader", action="store_true", help="the board has no serial port until it is uploaded to")
    group.add_argument("--emulate", action="store_true", help="upload into QEMU in place of a board")


def _flash(arguments: Namespace) -> Result:
    from barejax.packaging import example, project, upload
    from barejax.packaging.package import write_package
    from barejax.registry import find_board
    from barejax.run.emulator import find_qemu

    if arguments.board is None:
        raise CompileError("flash needs --board; `barejax boards` lists them")
    _check_options(arguments)
    project.check_board(board := find_board(arguments.board))
    emulated, port = arguments.emulate or example.is_only_emulated(board), arguments.port
    if emulated and (port or not board.qemu):
        raise CompileError("a board in QEMU takes no --port" if board.qemu else f"QEMU cannot play {board.name}")
    if emulated:
        find_qemu(board)
    elif not arguments.bootloader:
        upload.free_port(port, board)

    source = load_source(arguments)
    program = compile_source(arguments, source)
    samples = source.samples(program)
    folder = arguments.output or Path("build", "flash", board.name)
    replace = arguments.replace or arguments.output is None
    for note in write_package(_contents(arguments, source, program, samples), folder, replace=replace).notes:
        remark("note", note)
    with progress("Building and uploading with PlatformIO"):
        build = upload.upload(folder, board, emulated, port)
    with contextlib.ExitStack() as stack:
        if emulated:
            port = stack.enter_context(upload.virtual_board(build / "firmware.hex", board))
        else:
            port = upload.port_after_upload(port, board)
        connection = stack.enter_context(program.connect(port))
        place = f"on {board.name} " + ("in QEMU" if emulated else f"at {port}")
        outcome = check(program, samples, arguments, call=connection, place=place)
    cycles = None if emulated else connection.cycles  # QEMU's timers follow the host's clock
    images = sorted(path for ending in ("elf", "bin", "hex", "uf2") for path in build.glob(f"firmware.{ending}"))
    lines = [str(program.report), f"Built {build}/: {', '.join(path.name for path in images)}", outcome.text]
    lines += [f"The last call took {cycles:,} cycles."] if cycles is not None else []
    data = {"check": outcome.data, "files": images, "cycles": cycles, "stack_used": connection.stack_used}
    return Result("\n".join(lines), program.report.as_dict() | data, exit_code=int(not outcome.passed))


COMMANDS = (
    Command("package", "write a PlatformIO project, or a library for one", _configure_package, _package),
    Command("flash", "build and upload through PlatformIO, then check the board's answers", _configure_flash, _flash),
    Command("targets", "list the processors and back ends", lambda parser: None, _targets),
    Command("boards", "list the boards, and how far each has been tested", lambda parser: None, _boards),
)
