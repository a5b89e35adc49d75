"""Runs the `catalyst` program that PennyLane's Catalyst ships, which holds MLIR's passes and Enzyme."""

import functools
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from barejax.errors import CompileError

_TIMEOUT_SECONDS = 900


class TookTooLong(CompileError):
    """The program was stopped."""


@functools.cache
def has_catalyst() -> bool:
    return importlib.util.find_spec("catalyst") is not None


def needs_catalyst(subject: str) -> None:
    if not has_catalyst():
        raise CompileError(
            f"{subject} needs PennyLane's Catalyst, which is not installed\n"
            "  try: the distribution barejax in place of barejax-core, on Linux or macOS: `pip install .` in a clone"
        )


@functools.cache
def catalyst_program() -> Path:
    """It lies beside the environment's Python, which need not be on PATH."""
    folders = [sysconfig.get_path("scripts"), Path(sys.executable).parent, sysconfig.get_path("scripts", "posix_user")]
    found = shutil.which("catalyst", path=os.pathsep.join(map(str, folders))) or shutil.which("catalyst")
    if found is None:
        raise CompileError("the `catalyst` program is missing\n  try: pip install --force-reinstall pennylane-catalyst")
    return Path(found)


def run_catalyst(
    arguments: Sequence[str], text: str, doing: str, timeout: int = _TIMEOUT_SECONDS
) -> subprocess.CompletedProcess[str]:
    """`text` is its input. `doing` names the work, for an error."""
    command = [str(catalyst_program()), *arguments, "-"]
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise TookTooLong(f"{doing} did not finish in {timeout} s") from None
    full = re.search("IO failure on output stream: (.*)", done.stderr)
    if full or done.returncode == -signal.SIGXFSZ:
        cause = full[1] if full else "File too large"
        raise CompileError(f"{doing} cannot write its scratch files in {tempfile.gettempdir()}: {cause}")
    return done
