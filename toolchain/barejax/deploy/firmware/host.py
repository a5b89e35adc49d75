"""Build a program for this computer: a shared library for cffi, or an executable that needs no Python."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from barejax.deploy.firmware.arena import Layout, Slot
from barejax.deploy.firmware.link import STRICT_FLAGS, missing_functions
from barejax.deploy.firmware.runtime import runtime_files
from barejax.deploy.firmware.service import QpuDriver, driver_sources, serving_files
from barejax.deploy.firmware.store import Files, include_flags, stored, write_tree
from barejax.deploy.firmware.zig import ToolError, run_zig
from barejax.deploy.library.c_header import c_type
from barejax.registry import Target, host_target
from barejax.support.artifacts import Library

# Without contraction, C gives the same numbers whether or not the host has a fused multiply-add.
_FLAGS = ("-O2", "-g0", "-s", "-fPIC", "-ffp-contract=off")
# A program's calls go to its own functions, even where the Python process has others of those names.
_SHARED_FLAGS = ("-shared", "-Wl,-undefined,dynamic_lookup" if sys.platform == "darwin" else "-Wl,-Bsymbolic")


def _build(files: Files, target: Target, folder: Path, output: str, flags: Sequence[str]) -> Path:
    files = {**runtime_files("link/*.h", "host/*.h"), **files}
    write_tree(files, folder)
    inputs = [name for ending in (".c", ".a") for name in files if name.endswith(ending)]
    command = ["cc", *target.zig_flags, *_FLAGS, *flags, *include_flags(files), *inputs, "-o", output]
    try:
        run_zig(command, folder, {"ZIG_LOCAL_CACHE_DIR": str(folder / ".zig")})  # or zig keeps every object for ever
    except ToolError as error:
        raise missing_functions(error.undefined) if error.undefined else error from None
    return folder / output


def guard_library() -> Path:
    """The shared library that catches a program's faults."""
    files, target = runtime_files("host/guard.c", "link/barejax_link.h"), host_target()

    def build(folder: Path) -> None:
        _build(files, target, folder, "guard.so", [*_SHARED_FLAGS, *STRICT_FLAGS])

    return stored("guard.so", (files, target.zig_flags, _FLAGS), build)


def _program_files(library: Library, qpu: QpuDriver | None) -> dict[str, str | bytes]:
    return serving_files(library, qpu) | {f"qpu/{name}": text for name, text in driver_sources(library, qpu).items()}


def shared_library(library: Library, qpu: QpuDriver | None, folder: Path) -> Path:
    """Write a shared library that exports barejax_service into `folder`."""
    return _build(_program_files(library, qpu), library.target, folder, "program.so", _SHARED_FLAGS)


def _array_list(slots: Sequence[Slot]) -> str:
    rows = []
    for slot in slots:
        element = c_type(slot.leaf.dtype)
        dtype = np.dtype({"float": "float32"}.get(element, element.removesuffix("_t")))
        count = (slot.end - slot.offset) // dtype.itemsize
        kind = slot.leaf.type_text if slot.leaf.symbolic_shape is None else f"{slot.leaf.dtype}{list(slot.shape)}"
        rows.append(f"""{{"{slot.leaf.name}", "{kind}", '{dtype.kind}', {dtype.itemsize}, {count}, {slot.offset}}}, """)
    return f"{{{''.join(rows)}{{0}}}}"


def executable(
    library: Library, qpu: QpuDriver | None, inputs: Sequence[np.ndarray] | None, sizes: Mapping[str, int] | None
) -> bytes:
    """A command that runs the program on `inputs`, or on zeros, unless its arguments give others."""
    layout = Layout(library.signature, library.workspace_bytes, sizes or None)
    if inputs is None:
        inputs = [np.zeros(slot.shape, slot.leaf.dtype) for slot in layout.inputs]
    pieces = "".join(
        '{"' + "".join(f"\\x{byte:x}" for byte in content) + f'", {len(content)}, {offset}}}, '
        for offset, content in layout.pieces(inputs)
    )
    description = f"""\
#include "barejax_host.h"
static const struct barejax_array inputs[] = {_array_list(layout.inputs)}, results[] = {_array_list(layout.results)};
static const struct barejax_piece example[] = {{{pieces}{{0}}}};
const struct barejax_host barejax_host = {{inputs, results, example, 1}};
"""
    files = _program_files(library, qpu)
    files |= {"barejax_main.c": runtime_files("host/main.c")["main.c"], "barejax_host.c": description}
    with tempfile.TemporaryDirectory(prefix="barejax-") as scratch:
        return _build(files, library.target, Path(scratch), "program.out", ()).read_bytes()
