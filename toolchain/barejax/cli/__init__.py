"""The `barejax` command."""

import argparse
import contextlib
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from barejax import __version__
from barejax.cli import build, doctor, flash, listings, package, run
from barejax.cli.command import Result
from barejax.cli.progress import remark
from barejax.cli.signals import INTERRUPTED, interruptible
from barejax.errors import BarejaxError, summary

COMMANDS = (
    build.COMMAND,
    run.COMMAND,
    package.COMMAND,
    flash.COMMAND,
    listings.TARGETS,
    listings.BOARDS,
    doctor.COMMAND,
)
DEBUG_VARIABLE = "BAREJAX_DEBUG"

_EXAMPLES = """\
examples:
  barejax build filter.py:step --target cortex-m4f --check
  barejax run model.tflite --board nucleo_f446re --input frames.npy --profile
"""


class _UsageError(BarejaxError):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message}\n  try: {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="barejax",
        description="Compile JAX and PennyLane functions to heap-free code for microcontrollers and FPGAs.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"barejax {__version__}")
    subparsers = root.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        # An abbreviation that works today would break when a later flag shares its start.
        subparser = subparsers.add_parser(
            command.name, help=command.summary, description=command.summary, allow_abbrev=False
        )
        command.configure(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result, or the error, as JSON")
        subparser.set_defaults(command=command)
    return root


@contextlib.contextmanager
def _tidy_process() -> Iterator[None]:
    """Standard output is kept for the result, and warnings take one line."""
    with interruptible(), contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: remark("warning", message)
        yield


def _failure(error: BaseException) -> Result:
    if isinstance(error, KeyboardInterrupt):
        message, exit_code = "interrupted", INTERRUPTED
    elif isinstance(error, BarejaxError):
        message, exit_code = str(error), 2 if isinstance(error, _UsageError) else 1
    elif isinstance(error, OSError):
        message, exit_code = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    elif isinstance(error, MemoryError):
        message, exit_code = "out of memory", 1
    else:
        message, exit_code = f"a fault in barejax: {summary(error)}\n  {DEBUG_VARIABLE}=1 shows where", 1
    remark("error", message)
    return Result("", {"error": message}, exit_code)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = parser().parse_args(words or ["--help"])
        with _tidy_process():
            result = arguments.command.run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        result = _failure(error)
    output = json.dumps(result.data, indent=2, default=os.fspath) if "--json" in words else result.text
    try:
        if output:
            encoding = sys.stdout.encoding or "utf-8"
            print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return result.exit_code
