"""Put a processor's fault report into words."""

import io
import struct

from elftools.elf.elffile import ELFFile

INPUT_WRITTEN, STACK_EXHAUSTED = 1, 2  # the bits of `problems` in barejax_link.h

_BAD_ACCESS = "an access to an address where there is no memory"
_BAD_FETCH = "a jump to an address that holds no code"
_BAD_INSTRUCTION = "an instruction that this core does not have"
_UNALIGNED = "an unaligned access"

_CFSR_BITS = {
    0: _BAD_FETCH,
    1: "an access to protected memory",
    8: _BAD_FETCH,
    9: _BAD_ACCESS,
    10: _BAD_ACCESS,
    16: _BAD_INSTRUCTION,
    17: _BAD_FETCH,
    19: "a floating-point instruction, with no FPU to run it",
    24: _UNALIGNED,
    25: "a division by zero",
}
_CFSR_HAS_ADDRESS = 1 << 7 | 1 << 15
_MCAUSES = {
    0: _BAD_FETCH,
    1: _BAD_FETCH,
    2: _BAD_INSTRUCTION,
    3: "a breakpoint",
    4: _UNALIGNED,
    5: _BAD_ACCESS,
    6: _UNALIGNED,
    7: _BAD_ACCESS,
}


def functions(elf: bytes) -> dict[str, range]:
    """The addresses of each function in an image."""
    symbols = ELFFile(io.BytesIO(elf)).get_section_by_name(".symtab").iter_symbols()  # type: ignore[union-attr]
    starts = [(symbol, symbol["st_value"] & ~1) for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC"]
    return {symbol.name: range(start, start + symbol["st_size"]) for symbol, start in starts}


def describe_fault(report: bytes, architecture: str, elf: bytes | None) -> str:
    cause, pc, address, problems = struct.unpack("<4I", report)
    if problems & STACK_EXHAUSTED:
        return "the stack overflowed"
    if architecture == "riscv":
        reason, has_address = _MCAUSES.get(cause, f"trap {cause}"), cause in range(4, 8)
    else:
        reasons = [text for bit, text in _CFSR_BITS.items() if cause >> bit & 1]
        reason = reasons[0] if reasons else "a hard fault (a bad address or instruction, or an unaligned access)"
        has_address = bool(cause & _CFSR_HAS_ADDRESS)
    inside = [name for name, addresses in (functions(elf) if elf else {}).items() if pc in addresses]
    where = f" in {inside[0]}" if inside else ""
    return f"{reason}{f' ({address:#010x})' if has_address else ''}, at pc {pc:#010x}{where}"
