"""Where an instruction can send control.

Thumb and RISC-V are read from their bits, because the decoder lacks some of their extensions.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from barejax.deploy.library.elf import Function
from barejax.deploy.library.machine_code import Instruction


class Transfer(NamedTuple):
    """A "computed" jump has its targets in a table. A "call" without a target goes through a register."""

    kind: Literal["jump", "call", "return", "computed", "trap"]
    target: int | None = None  # as encoded: a relocation takes its place
    is_conditional: bool = False
    relocated_from: int | None = None  # where its relocation lies, if not within the instruction


Transfers = Iterator[tuple[int, Transfer]]  # each with the position of its instruction


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _gather(word: int, *fields: tuple[int, int, int]) -> int:
    """Each field is its lowest bit in the word, its width, and its lowest bit in the result."""
    return sum((word >> at & (1 << width) - 1) << to for at, width, to in fields)


def _bits(function: Function, instruction: Instruction) -> int:
    start = instruction.address - function.start
    return int.from_bytes(function.code[start : start + instruction.size], "little")


def _narrow_thumb(half: int, pc: int) -> Transfer | None:
    if half >> 12 == 0xD:
        return Transfer("trap") if half >> 9 == 0x6F else Transfer("jump", pc + 2 * _signed(half & 0xFF, 8), True)
    if half >> 11 == 0x1C:
        return Transfer("jump", pc + 2 * _signed(half & 0x7FF, 11))
    if half & 0xF500 == 0xB100:  # CBZ, CBNZ
        return Transfer("jump", pc + _gather(half, (3, 5, 1), (9, 1, 6)), True)
    if half in (0x4770, 0x46F7) or half >> 8 == 0xBD:
        return Transfer("return")
    if half & 0xFF07 == 0x4700:  # BLX, or BX as a tail call
        return Transfer("call")
    return Transfer("computed") if half & 0xFD87 == 0x4487 else None


def _wide_thumb(first: int, second: int, pc: int) -> Transfer | None:
    if first >> 11 == 0x1E and second >> 15:
        word, sign = first << 16 | second, first >> 10 & 1
        if second & 0x1000:
            word ^= 0 if sign else 0x2800
            offset = _signed(_gather(word, (0, 11, 1), (16, 10, 12), (11, 1, 22), (13, 1, 23), (26, 1, 24)), 25)
            return Transfer("call" if second & 0x4000 else "jump", pc + offset)
        if not second & 0x4000 and first >> 7 & 7 != 7:
            offset = _signed(_gather(word, (0, 11, 1), (16, 6, 12), (13, 1, 18), (11, 1, 19), (26, 1, 20)), 21)
            return Transfer("jump", pc + offset, True)
        if first & 0xFF80 == 0xF000 and second & 0xF001 == 0xC001:  # LE and WLS, of Armv8.1-M
            offset = _gather(second, (11, 1, 1), (1, 10, 2))
            return Transfer("jump", pc - offset if first & 15 == 15 else pc + offset, True)
    elif first & 0xFFF0 == 0xE8D0 and second & 0xFFE0 == 0xF000:  # TBB, TBH
        return Transfer("computed")
    elif first & 0xFFD0 in (0xE890, 0xE910) and second >> 15 or first & 0xFF70 == 0xF850 and second >> 12 == 15:
        return Transfer("return" if first & 15 == 13 else "computed")
    return None


def _thumb(function: Function, instructions: Sequence[Instruction]) -> Transfers:
    predicated = 0
    for position, instruction in enumerate(instructions):
        bits, pc = _bits(function, instruction), instruction.address + 4
        found = _narrow_thumb(bits, pc) if instruction.size == 2 else _wide_thumb(bits & 0xFFFF, bits >> 16, pc)
        if found and found.kind == "call" and found.target is None and _is_popped(instructions, position):
            found = Transfer("return")
        if found:
            yield position, found._replace(is_conditional=True) if predicated else found
        is_it = instruction.size == 2 and bits >> 8 == 0xBF and bits & 15
        predicated = 5 - (bits & -bits).bit_length() if is_it else max(predicated - 1, 0)


def _is_popped(instructions: Sequence[Instruction], position: int) -> bool:
    """A Cortex-M0 may return by popping into a register."""
    mnemonic, _, register = instructions[position].text.partition(" ")
    earlier = instructions[max(position - 3, 0) : position]
    return mnemonic == "bx" and any(x.text == f"pop {{{register}}}" for x in earlier)


def _compressed_riscv(half: int, pc: int) -> Transfer | None:
    if half & 0x6003 == 0x2001:
        fields = (3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6), (6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)
        return Transfer("jump" if half >> 15 else "call", pc + _signed(_gather(half, *fields), 12))
    if half & 0xC003 == 0xC001:
        offset = _gather(half, (3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8))
        return Transfer("jump", pc + _signed(offset, 9), True)
    if half & 0xE07F == 0x8002 and half >> 7 & 31:
        return Transfer("call" if half & 0x1000 else "return" if half >> 7 & 31 == 1 else "computed")
    if half & 0xFD03 == 0xBC02:  # Zcmp's cm.popret and cm.popretz
        return Transfer("return")
    return None if half else Transfer("trap")


def _riscv(function: Function, instructions: Sequence[Instruction]) -> Transfers:
    for position, instruction in enumerate(instructions):
        word, pc = _bits(function, instruction), instruction.address
        opcode, links, found = word & 0x7F, word >> 7 & 31 == 1, None
        if instruction.size == 2:
            found = _compressed_riscv(word, pc)
        elif opcode == 0x63:
            found = Transfer(
                "jump", pc + _signed(_gather(word, (8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)), 13), True
            )
        elif opcode == 0x6F:
            offset = _gather(word, (21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20))
            found = Transfer("call" if word >> 7 & 31 else "jump", pc + _signed(offset, 21))
        elif opcode == 0x67:
            high = _bits(function, instructions[position - 1]) if position else 0
            if high & 0x7F == 0x17 and high >> 7 & 31 == word >> 15 & 31:
                target = (pc - 4 + (high & ~0xFFF) + _signed(word >> 20, 12)) % 2**32
                found = Transfer("call" if word >> 7 & 31 else "jump", target, relocated_from=pc - 4)
            else:
                found = Transfer("call" if links else "return" if word >> 15 & 31 == 1 else "computed")
        if found:
            yield position, found


def _by_text(pattern: str) -> Callable[[Function, Sequence[Instruction]], Transfers]:
    """The pattern's groups are named for the kinds of transfer, and "branch" for a conditional jump."""
    matches = re.compile(pattern).match

    def transfers(function: Function, instructions: Sequence[Instruction]) -> Transfers:
        for position, instruction in enumerate(instructions):
            if found := matches(instruction.text):
                address = re.search(r" #?(0x[0-9a-f]+|\d+)$", instruction.text)
                target, kind = address and int(address[1], 0), found.lastgroup
                if kind in ("jump", "branch"):
                    yield position, Transfer("computed" if target is None else "jump", target, kind == "branch")
                else:
                    yield (
                        position,
                        Transfer("call" if kind == "call" else "trap" if kind == "trap" else "return", target),
                    )

    return transfers


TRANSFERS = {
    "EM_ARM": _thumb,
    "EM_RISCV": _riscv,
    "EM_X86_64": _by_text(r"(?P<jump>(?:notrack )?jmp)|(?P<branch>j)|(?P<call>call)|(?P<ret>ret)|(?P<trap>ud2|int3)"),
    "EM_AARCH64": _by_text(r"(?P<jump>br? )|(?P<branch>b\.|[ct]bn?z )|(?P<call>blr? )|(?P<ret>ret)|(?P<trap>brk|udf)"),
}
