"""Assemble the library, after checking that the code keeps the header's promises."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from barejax.deploy.library.archive import archive
from barejax.deploy.library.board_memory import check_board_memory, with_constants_in
from barejax.deploy.library.c_footprint import c_footprint
from barejax.deploy.library.c_header import header
from barejax.deploy.library.elf import Elf
from barejax.deploy.library.fit import check_fit
from barejax.deploy.library.manifest import manifest, manifest_file
from barejax.deploy.library.stack import MEMORY_FUNCTIONS, stack_bound
from barejax.deploy.library.timing.analysis import time_bounds
from barejax.errors import CompileError
from barejax.registry.resources import data_folder
from barejax.support.artifacts import Library, Lowered
from barejax.support.names import check_program_name

if TYPE_CHECKING:
    from barejax.registry import Board

_TROUBLESOME_SECTIONS = (
    ".riscv.attributes",  # older linkers reject the extensions that LLVM names; the ELF header still has the ABI
    ".note.GNU-stack",  # once one object has it, GNU ld warns of every start-up file that lacks it
)


def _check_promises(elf: Elf, lowered: Lowered) -> None:
    name = lowered.signature.name
    allowed = (*MEMORY_FUNCTIONS, *lowered.external_functions)
    offenders = {
        "has mutable globals in": elf.mutable_sections,
        "exports symbols without its name:": [s for s in elf.exported if not s.startswith(f"{name}_")],
        "calls functions that nothing supplies:": [s for s in elf.undefined if s[:2] != "__" and s not in allowed],
        "does not define": [x.symbol for x in lowered.signature.entries if x.symbol not in elf.exported],
    }
    for fault, names in offenders.items():
        if names:
            raise CompileError(f"the code for {name} {fault} {', '.join(names)}")


def build_library(
    lowered: Lowered,
    code: bytes | str,
    *,
    board: Board | None = None,
    reserve_ram: int = 0,
    reserve_flash: int = 0,
    c_sources: Mapping[str, str] | None = None,
) -> Library:
    """Make the library around `code`: an ELF object, or the text of NAME.c for a target that leaves as C."""
    name = lowered.signature.name
    check_program_name(name)
    code = code.encode() if isinstance(code, str) else code
    if lowered.target.has_machine_code:
        elf = Elf(code)
        _check_promises(elf, lowered)
        flash, stack = elf.code_bytes + elf.constant_bytes, stack_bound(elf, lowered.external_functions)
        needs, timing, code_bytes = elf.undefined, time_bounds(elf, lowered, board), elf.code_bytes
        code = code if lowered.target.is_host else elf.without_sections(_TROUBLESOME_SECTIONS)
        code = with_constants_in(code, board.constants_section) if board and board.constants_section else code
        files = {f"lib{name}.a": archive(name, code, elf.exported)}
    else:
        flash, stack = c_footprint(lowered)
        needs, timing, code_bytes = sorted(lowered.external_functions), {}, 0
        files = {f"{name}.c": code}
    files[f"{name}.h"] = header(lowered.signature, lowered.workspace_bytes, stack, timing).encode()
    if lowered.signature.qubits is not None:
        files["barejax_qpu.h"] = (data_folder("runtime_c") / "qpu" / "barejax_qpu.h").read_bytes()
    library = Library(lowered, files, flash, stack, board, dict(c_sources or {}), timing=timing)
    check_fit(library, reserve_ram, reserve_flash)
    check_board_memory(library, code_bytes, reserve_ram)
    return replace(library, files=files | {f"{name}.json": manifest_file(manifest(library, needs))})
