"""Runs LLVM in a child process, so that an abort in it cannot take the user's process or notebook along.

One child serves every build. It ends when its standard input does.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from barejax.errors import CompileError

_PROGRAM = Path(__file__).with_name("llvm_process.py")


class LlvmFailed(CompileError):
    """LLVM ended its process, or refused its input."""


_children: dict[int, subprocess.Popen[bytes]] = {}  # by the parent's id, so that a fork starts its own
_turn = threading.RLock()


def start() -> subprocess.Popen[bytes]:
    """A build calls this early, so that the child loads while the function is traced."""
    with _turn:
        child = _children.get(os.getpid())
        if child is None or child.poll() is not None:
            stop()
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            log, pipe = tempfile.TemporaryFile(), subprocess.PIPE  # noqa: SIM115
            command = [sys.executable, "-P", str(_PROGRAM)]
            child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment)
            _children[os.getpid()], child.stderr = child, log
        return child


@atexit.register
def stop() -> str:
    """End the child. Returns its last words."""
    child = _children.pop(os.getpid(), None)
    if child is None:
        return ""
    assert child.stderr
    with contextlib.suppress(OSError), child:
        child.kill()
        child.wait()
        child.stderr.seek(0)
        words = child.stderr.read().decode(errors="replace").strip()
    return words.rpartition("\n")[2][-400:] or f"it ended with the code {child.returncode}"


def ask(job: str, machine: Mapping[str, object], *arguments: object) -> Any:
    """Have the child do one of its jobs. The arguments and the result are pickled."""
    with _turn:
        child = start()
        assert child.stdin and child.stdout
        try:
            pickle.dump((job, machine, arguments), child.stdin)
            child.stdin.flush()
            result, error = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            error = stop()
        except BaseException:  # after Ctrl-C, its answer would be taken for the next call's
            stop()
            raise
    if error is not None:
        raise LlvmFailed(f"LLVM failed on this program: {error}")
    return result
