"""Runs LLVM in a child process, so that an abort in it cannot take the user's process or notebook along.

One child serves every build. It ends when its standard input does.
"""

import atexit
import contextlib
import functools
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from barejax.errors import CompileError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_START = "import sys; sys.path[:] = sys.argv[1:]; from barejax.codegen import isolation, llvm; isolation.serve()"


class LlvmFailed(CompileError):
    """LLVM ended its process, or refused its input."""


_children: dict[int, subprocess.Popen[bytes]] = {}  # by the parent's id, so that a fork starts its own
_turn = threading.RLock()
_is_child = False


def start() -> subprocess.Popen[bytes]:
    """A build calls this early, so that the child loads while the function is traced."""
    with _turn:
        child = _children.get(os.getpid())
        if child is None or child.poll() is not None:
            stop()
            command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
            log = tempfile.TemporaryFile()  # noqa: SIM115
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
            _children[os.getpid()], child.stderr = child, log
        return child


@atexit.register
def stop() -> str:
    """End the child, after which its processor time counts among this process's children. Returns its last words."""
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


def isolated(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Have the child run this function. Its arguments and its result are pickled."""

    @functools.wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        if _is_child:
            return function(*arguments, **keywords)
        with _turn:
            child = start()
            assert child.stdin and child.stdout
            try:
                pickle.dump((f"{function.__module__}:{function.__name__}", arguments, keywords), child.stdin)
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

    return call


def serve() -> None:
    global _is_child
    _is_child = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, arguments, keywords = pickle.load(sys.stdin.buffer)
        try:
            answer: tuple[object, str | None] = pkgutil.resolve_name(name)(*arguments, **keywords), None
        except Exception as error:
            answer = None, str(error)[:1000] or type(error).__name__
        pickle.dump(answer, answers)
        answers.flush()
