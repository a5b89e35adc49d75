"""barejax flash: package, upload, and check what the board answers."""

from __future__ import annotations

import contextlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from barejax.cli.check import check
from barejax.cli.command import Command, Result
from barejax.cli.package import add_package_arguments, check_package_options, package_contents
from barejax.cli.progress import progress, remark
from barejax.cli.source import compile_source, load_source
from barejax.errors import CompileError


def _configure(parser: ArgumentParser) -> None:
    add_package_arguments(parser, "build/flash/BOARD")
    group = parser.add_argument_group("upload")
    group.add_argument("--port", help="the board's serial port; default: the only USB one")
    group.add_argument("--bootloader", action="store_true", help="the board has no serial port until it is uploaded to")
    group.add_argument("--emulate", action="store_true", help="upload into QEMU in place of a board")


def _run(arguments: Namespace) -> Result:
    from barejax.deploy.run.emulator import find_qemu
    from barejax.packaging import example, project, upload
    from barejax.packaging.package import write_package
    from barejax.registry import find_board

    if arguments.board is None:
        raise CompileError("flash needs --board; `barejax boards` lists them")
    check_package_options(arguments)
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
    for note in write_package(package_contents(arguments, source, program, samples), folder, replace=replace).notes:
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
        outcome = check(program, samples, arguments, call=connection.call_entry, place=place)
    cycles = None if emulated else connection.cycles  # QEMU's timers follow the host's clock
    images = sorted(path for ending in ("elf", "bin", "hex", "uf2") for path in build.glob(f"firmware.{ending}"))
    lines = [str(program.report), f"Built {build}/: {', '.join(path.name for path in images)}", outcome.text]
    lines += [f"The last call took {cycles:,} cycles."] if cycles is not None else []
    data = {"check": outcome.data, "files": images, "cycles": cycles, "stack_used": connection.stack_used}
    return Result("\n".join(lines), program.report.as_dict() | data, exit_code=int(not outcome.passed))


COMMAND = Command("flash", "build and upload through PlatformIO, then check the board's answers", _configure, _run)
