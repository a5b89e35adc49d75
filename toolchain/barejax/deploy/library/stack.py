"""An upper bound on the stack: the deepest path through the call graph of the machine code."""

import bisect
import re
from collections.abc import Collection
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import Listing
from barejax.errors import CompileError

MEMORY_FUNCTIONS = ("memcpy", "memmove", "memset")
_NARROW_HELPER = re.compile(r"__aeabi_(mem\w+|f(?!2u?lz|2d)\w+|u?i2f|u?idiv(mod)?)|__(?!.*d[fi]s)[a-z]+s[fi]\d?")


@dataclass(frozen=True)
class Allowance:
    """The stack granted to functions that the user's toolchain supplies, with all that they call."""

    narrow: int  # memcpy, memmove, memset, and helpers for float32 and 32-bit integers
    wide: int  # every other helper: float64 and 64-bit integers
    red_zone: int = 0  # what a leaf may use below the stack pointer

    def of(self, symbol: str) -> int:
        return self.narrow if symbol in MEMORY_FUNCTIONS or _NARROW_HELPER.fullmatch(symbol) else self.wide


# tests/library/test_stack.py holds these against the code of libgcc, picolibc and Zig's runtime.
_MICROCONTROLLER = Allowance(narrow=80, wide=192)
_HOST = Allowance(narrow=256, wide=512, red_zone=128)


def allowance(elf: Elf) -> Allowance:
    return _HOST if elf.file.elfclass == 64 else _MICROCONTROLLER


def stack_depths(elf: Elf, left_out: Collection[str] = ()) -> dict[str, int]:
    """The most stack that each function takes with its callees. A tail call counts as a call, which errs upwards.

    Calls through pointers, which only QPU drivers get, and calls to the functions in `left_out` count for nothing.
    """
    functions, granted = elf.functions, allowance(elf)
    starts = [(function.section, function.start) for function in functions]
    frames, outside, callees = [], [], {}
    for number, function in enumerate(functions):
        listing = Listing(function, elf.machine)
        names = [name for name in function.references.values() if isinstance(name, str) and name not in left_out]
        places = {place for place in function.references.values() if not isinstance(place, str)}
        places |= {(function.section, address) for address in listing.branch_targets()}
        owners = {(bisect.bisect(starts, place) - 1, place[0]) for place in places if isinstance(place[0], int)}
        reached = {owner for owner, section in owners if owner >= 0 and starts[owner][0] == section}
        callees[number] = {owner for owner in reached if starts[owner] != starts[number]}
        # These helpers of RISC-V push their caller's registers and return without popping them.
        frames.append(listing.frame_bytes() + 64 * any(name.startswith("__riscv_save") for name in names))
        outside.append(max(map(granted.of, names), default=0))
    depths: dict[int, int] = {}
    try:
        for number in TopologicalSorter(callees).static_order():
            below = [granted.red_zone, outside[number], *(depths[callee] for callee in callees[number])]
            depths[number] = frames[number] + max(below)
    except CycleError as cycle:
        chain = " -> ".join(functions[number].name for number in reversed(cycle.args[1]))
        raise CompileError(f"the stack cannot be bounded, because the code is recursive: {chain}") from None
    return {functions[number].name: depth for number, depth in depths.items()}


def stack_bound(elf: Elf, left_out: Collection[str] = ()) -> int:
    """The bound for every exported function."""
    depths = stack_depths(elf, left_out)
    return max(depths.get(name, 0) for name in elf.exported)
