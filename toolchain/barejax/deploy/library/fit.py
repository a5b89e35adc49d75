"""Refuse, at build time, a program that its board cannot hold."""

from barejax.deploy.library.report import Report
from barejax.errors import CompileError
from barejax.support.artifacts import Library

_BUFFERS_SHOWN = 3
_LARGER_BOARD = "a larger board (barejax boards)"


def _largest_buffers(library: Library) -> str:
    signature = library.signature
    buffers = [(leaf.nbytes, f"for {leaf.name}") for leaf in signature.inputs + signature.outputs]
    for placement in library.lowered.placements:
        place = placement.location
        where = f"at {place}" + (f" ({place.text})" if place.text else "") if place else "in the workspace"
        buffers.insert(0, (placement.nbytes, where))
    largest = sorted(buffers, key=lambda buffer: -buffer[0])[:_BUFFERS_SHOWN]
    # The lines of a program matter more to its author than its arguments, so one is always named.
    if library.lowered.placements and all(where.startswith("for ") for _, where in largest):
        largest.append(max(buffers[: len(library.lowered.placements)]))
    return ", ".join(f"{size:,} {where}" for size, where in largest)


def _ram_advice(library: Library) -> str:
    signature = library.signature
    if not signature.states and signature.inputs and signature.outputs:
        first, result = signature.inputs[0], signature.outputs[0]
        if (first.shape, first.dtype) == (result.shape, result.dtype):
            return f"state=(0,) to update {first.name} in place, or {_LARGER_BOARD}"
    return f"smaller shapes or narrower types, or {_LARGER_BOARD}"


def _shortage(library: Library, memory: str, needed: int, size: int | None, reserved: int) -> str:
    assert library.board
    rest = f", of which {reserved:,} are reserved" if reserved else ""
    return f"{library.signature.name} needs {needed:,} bytes of {memory}, and {library.board.name} has {size:,}{rest}"


class DoesNotFit(CompileError):
    """Each excess is in bytes, and 0 for a memory that is large enough."""

    def __init__(self, library: Library, report: Report, reserve_ram: int, reserve_flash: int) -> None:
        self.library, self.shortages, lines = library, list[str](), []
        self.ram_excess = _excess(report.ram_bytes + reserve_ram, report.board_ram_bytes)
        self.flash_excess = _excess(report.flash_bytes + reserve_flash, report.board_flash_bytes)
        self.is_hopeless = _excess(report.argument_bytes + reserve_ram, report.board_ram_bytes) > 0
        if self.ram_excess:
            self.shortages.append(_shortage(library, "RAM", report.ram_bytes, report.board_ram_bytes, reserve_ram))
            lines += [
                self.shortages[-1],
                f"  workspace {report.workspace_bytes:,}, stack {report.stack_bytes:,}, "
                f"arguments {report.argument_bytes:,}",
                f"  largest buffers: {_largest_buffers(library)}",
                f"  try: {_ram_advice(library)}",
            ]
        if self.flash_excess:
            size = report.board_flash_bytes
            self.shortages.append(_shortage(library, "flash", report.flash_bytes, size, reserve_flash))
            lines += [self.shortages[-1], f"  try: int8 weights (barejax.quantize), or {_LARGER_BOARD}"]
        super().__init__("\n".join(lines))


def _excess(needed: int, size: int | None) -> int:
    return 0 if size is None else max(needed - size, 0)


def check_fit(library: Library, reserve_ram: int = 0, reserve_flash: int = 0) -> None:
    """Raise DoesNotFit if the program and the reserves together are more than the board has."""
    misfit = DoesNotFit(library, Report.of(library), reserve_ram, reserve_flash)
    if misfit.shortages:
        raise misfit
