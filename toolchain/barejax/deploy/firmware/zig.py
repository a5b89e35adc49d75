"""Run the zig binary, which holds clang, lld and the compiler's helpers."""

import functools
import importlib.metadata
import importlib.util
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from barejax.deploy.firmware.folders import zig_cache_folder
from barejax.errors import CompileError

_TIMEOUT_SECONDS = 600
_LINES_SHOWN = 12


class ToolError(CompileError):
    """A compiler or linker refused its input, for the reasons in `output`."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output

    @property
    def undefined(self) -> list[str]:
        """The symbols that the linker could not find."""
        return re.findall(r"undefined (?:hidden )?symbol: (\S+)", self.output)


@functools.cache
def zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise CompileError("the C compiler and linker are missing; install them with `pip install ziglang`")
    return Path(spec.origin).parent


@functools.cache
def zig_version() -> str:
    zig_folder()
    return importlib.metadata.version("ziglang")


def run_zig(
    arguments: Sequence[str | Path],
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    text: str = "",
    may_fail: bool = False,
) -> str:
    """Run one of zig's commands, such as `cc`, `clang`, `ld.lld` or `ar`, on `text`, and return what it prints."""
    try:
        done = subprocess.run(
            [zig_folder() / "zig", *arguments],
            cwd=cwd,
            env={**os.environ, "NO_COLOR": "1", "ZIG_GLOBAL_CACHE_DIR": str(zig_cache_folder()), **(environment or {})},
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"`zig {arguments[0]}` did not finish in {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise CompileError(f"cannot run {zig_folder() / 'zig'}: {error.strerror}") from None
    if done.returncode and not may_fail:
        shown = "\n  ".join(done.stderr.strip().splitlines()[:_LINES_SHOWN])
        raise ToolError(f"the C toolchain failed:\n  {shown}", done.stderr)
    return done.stdout
