"""Compile and link an image for a processor target, with clang and lld from the zig binary."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from barejax.deploy.firmware.runtime import all_runtime_files, emulated_board, linker_script, runtime_files
from barejax.deploy.firmware.service import QpuDriver, driver_sources, serving_files
from barejax.deploy.firmware.store import Files, include_flags, stored, write_tree
from barejax.deploy.firmware.zig import ToolError, run_zig, zig_folder
from barejax.errors import CompileError
from barejax.registry import Board, Target
from barejax.support.artifacts import Library

STRICT_FLAGS = ("-Wall", "-Wextra", "-Werror")
SMALL_IMAGE_FLAGS = ("-ffunction-sections", "-fdata-sections", "-fomit-frame-pointer", "-fno-unwind-tables")
_RUNTIME_STACK_BYTES = 320  # from reset down to NAME_run, with an interrupt's frame


def clang_flags(target: Target) -> list[str]:
    """`zig cc` would compile softfp as soft, so images are built with its plain clang."""
    return [
        f"--target={target.llvm_triple}",
        *target.gcc_flags,
        *SMALL_IMAGE_FLAGS,
        *("-ffreestanding", "-nostdinc", "-idirafter", str(zig_folder() / "lib" / "include")),
    ]


def helper_flags(target: Target) -> list[str]:
    """Building the helpers takes seconds, so Arm cores share them where the instructions allow."""
    cpu = target.zig_cpu
    if target.architecture == "arm" and not target.llvm_triple.startswith(("thumbv6", "thumbv8m.base")):
        cpu = "cortex_m4+vfp4d16sp" if target.float_abi == "hard" else "cortex_m3"
    elif target.architecture == "riscv" and target.float_abi != "hard":
        cpu = re.sub(r"\+[afd](?=\+|$)", "", cpu)
    return [
        *("-target", target.zig_target, "-mcpu", cpu, "-OReleaseFast", "-fstrip", "-fno-builtin", "-fno-compiler-rt"),
        *("-ffunction-sections", "-fdata-sections", "-fno-unwind-tables"),
    ]


def compiler_helpers(target: Target) -> Path:
    """Software floating point, division and the like: zig's counterpart of libgcc."""
    flags = helper_flags(target)
    source = zig_folder() / "lib" / "compiler_rt.zig"

    def build(folder: Path) -> None:
        run_zig(["build-lib", source, *flags, "-femit-bin=helpers.a"], folder, {"ZIG_LOCAL_CACHE_DIR": str(folder)})

    return stored("helpers.a", flags, build)


def _compile(files: Files, folder: Path, flags: list[str]) -> list[str]:
    """Compile the C among `files`, which are in `folder`, and return the objects' names."""
    sources = [name for name in files if name.endswith(".c")]
    for name in sources:
        run_zig(["clang", *include_flags(files), "-Iruntime", *flags, "-c", name, "-o", f"{name}.o"], folder)
    return [f"{name}.o" for name in sources]


def _stored_object(name: str, files: Mapping[str, str], flags: list[str]) -> Path:
    """One object for all of `files`. Each function keeps its own section, so unused ones still drop out."""

    def build(folder: Path) -> None:
        write_tree(files, folder)
        run_zig(["ld.lld", "-r", "--unique", *_compile(files, folder, flags), "-o", name], folder)

    return stored(name, (sorted(files.items()), flags), build)


def link_firmware(
    files: Files,
    target: Target,
    board: Board | None = None,
    *,
    emulated: bool = True,
    stack_bytes: int = _RUNTIME_STACK_BYTES,
    shared_sources: Mapping[str, str] | None = None,
) -> bytes:
    """Link C sources, headers, objects and archives with the start-up code, and return the ELF image.

    Without a main() among them the image serves barejax_service. `shared_sources` are compiled once and kept.
    """
    board = board or emulated_board(target)
    flags, runtime = clang_flags(target), all_runtime_files(board, target, emulated)
    headers = {f"runtime/{name}": text for name, text in runtime.items() if name.endswith(".h")}
    runtime |= runtime_files("baremetal/serve.c")
    objects = [_stored_object("runtime.o", runtime, [*flags, "-O2" if emulated else "-Os", *STRICT_FLAGS])]
    if shared_sources:
        objects.append(_stored_object("shared.o", {**headers, **shared_sources}, [*flags, "-O2"]))
        headers |= {f"runtime/{name}": text for name, text in shared_sources.items() if name.endswith(".h")}
    with tempfile.TemporaryDirectory(prefix="barejax-") as scratch:
        folder = Path(scratch)
        write_tree({**headers, **files, "firmware.ld": linker_script(board, stack_bytes)}, folder)
        own = _compile(files, folder, [*flags, "-O2"]) + [name for name in files if name.endswith((".a", ".o"))]
        command = ["ld.lld", "-T", "firmware.ld", "--gc-sections", "--threads=1", "--nmagic", "-o", "firmware.elf"]
        try:
            run_zig([*command, *own, *objects, compiler_helpers(target)], folder)
        except ToolError as error:
            raise _explain(error, board) from None
        return (folder / "firmware.elf").read_bytes()


def serving_stack_bytes(library: Library) -> int:
    """What is known to be needed. Users' C functions and QPU drivers use the spare RAM below that."""
    signature = library.signature
    arguments = len(signature.dimensions) + len(signature.inputs) + len(signature.outputs) + 2
    return library.stack_bytes + _RUNTIME_STACK_BYTES + 4 * arguments


def link_library(library: Library, qpu: QpuDriver | None, board: Board, emulated: bool) -> bytes:
    """An image that serves `library` over the serial link."""
    stack = serving_stack_bytes(library)
    files, driver = serving_files(library, qpu), driver_sources(library, qpu)
    return link_firmware(files, library.target, board, emulated=emulated, stack_bytes=stack, shared_sources=driver)


def missing_functions(names: list[str]) -> CompileError:
    return CompileError(
        f"nothing defines {', '.join(sorted(set(names)))}\n  give the C source of each function that the program calls"
    )


def _explain(error: ToolError, board: Board) -> CompileError:
    if error.undefined:
        return missing_functions(error.undefined)
    for region, memory, size in (("ram", "RAM", board.ram_bytes), ("flash", "flash", board.flash_bytes)):
        if over := re.findall(rf"region '{region}': overflowed by (\d+) bytes", error.output):
            needed = (size or 0) + max(map(int, over))
            return CompileError(
                f"with its start-up code and serial link the firmware needs {needed:,} bytes of {memory}, "
                f"and {board.name} has {size:,}"
            )
    return error
