"""Modelled cycles: instructions weighted by the timings that Arm publishes for the Cortex-M0, M0+, M3 and M4.

Counting instructions alone rewards slow code: on the M4, VFMA takes three cycles where VMUL and VADD take one each, a
load of eight registers takes nine, and float arithmetic takes one more when the next instruction uses its result.
Where a manual gives a range, the typical model takes its middle and the worst its top. No silicon has confirmed either.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

Text = tuple[str, str]  # an instruction's mnemonic and operands

_FLOAT_ARITHMETIC = r"v(add|sub|n?mul|div|sqrt|fn?m[as]|n?ml[as]|cvt)"
_ARMV7 = (r"(ldr|str)d", 3), (r"tb[bh]", 2)
_FPU = (r"v(div|sqrt)", 14), (r"v(fn?m[as]|n?ml[as])", 3)


@dataclass(frozen=True)
class Core:
    refill: int  # what a taken branch adds
    fixed: tuple[tuple[str, int], ...] = ()  # the cycles of the mnemonics that start with each pattern
    overlaps_accesses: bool = True  # a load or store overlaps a load before it, and a store is buffered


class Model(NamedTuple):
    typical: Core
    worst: Core


def _armv7(*timings: tuple[str, int, int], shared: tuple[tuple[str, int], ...] = ()) -> Model:
    """Each timing is a pattern, with its typical and its worst cycles."""
    typical = Core(2, (*((pattern, cycles) for pattern, cycles, _ in timings), *_ARMV7, *shared))
    return Model(
        typical, replace(typical, refill=3, fixed=(*((p, cycles) for p, _, cycles in timings), *typical.fixed))
    )


_M0, _M0_PLUS = Core(2, ((r"bl$", 2),), overlaps_accesses=False), Core(1, ((r"bl$", 2),), overlaps_accesses=False)
_M4 = _armv7((r"[su]div", 7, 12), shared=_FPU)
MODELS = {
    "cortex-m0": Model(_M0, _M0),
    "cortex-m0plus": Model(_M0_PLUS, _M0_PLUS),
    "cortex-m3": _armv7((r"[su]div", 7, 12), (r"[su]mull", 4, 5), (r"[su]mlal", 5, 7), (r"ml[as]", 2, 2)),
    "cortex-m4": _M4,
    "cortex-m4f": _M4,
}


def listed_words(operands: str) -> int:
    """The number of 32-bit words in a register list such as {r4, r5, lr} or {d8-d15}."""
    total = 0
    for item in operands[operands.index("{") + 1 : operands.index("}")].split(", "):
        span = re.fullmatch(r"[rsd](\d+)-[rsd](\d+)", item)
        total += (int(span[2]) - int(span[1]) + 1 if span else 1) * (2 if item[0] == "d" else 1)
    return total


class _Kind(NamedTuple):
    fixed: int | None
    is_multiple: bool
    is_single_access: bool
    is_float_arithmetic: bool


@functools.cache
def _kind(mnemonic: str, core: Core) -> _Kind:
    fixed = next((count for pattern, count in core.fixed if re.match(pattern, mnemonic)), None)
    patterns = r"v?(ldm|stm|push|pop)", r"v?(ldr|str)" if fixed is None else "$^", _FLOAT_ARITHMETIC
    return _Kind(fixed, *(bool(re.match(pattern, mnemonic)) for pattern in patterns))


def waits_for(first: Text, second: Text, core: Core) -> bool:
    """Whether `second` waits for the float result of `first`. A multiply-add reads its addend a cycle late."""
    mnemonic, operands = second
    if mnemonic[0] != "v" or mnemonic.startswith(("vld", "vpop")) or not _kind(first[0], core).is_float_arithmetic:
        return False
    writes_first = operands.startswith("s") and not mnemonic.startswith(("vst", "vcmp"))
    return first[1].split(",")[0] in re.findall(r"\bs\d+", operands)[writes_first:]


def block_cycles(instructions: Iterable[Text], core: Core = _M4.typical) -> list[int]:
    """The cycles of each instruction in a run without a taken branch."""
    cycles, after_load, previous = [], False, None
    for mnemonic, operands in instructions:
        kind = _kind(mnemonic, core)
        if kind.fixed:
            cost = kind.fixed
        elif kind.is_multiple:
            cost = 1 + listed_words(operands)
        elif kind.is_single_access:
            is_hidden = core.overlaps_accesses and (after_load or mnemonic.startswith("str"))
            cost = 2 - is_hidden + operands.startswith("d")
        else:
            cost = 2 if mnemonic.startswith("vmov") and operands.count(",") > 1 else 1
        cycles.append(cost + bool(previous and waits_for(previous, (mnemonic, operands), core)))
        after_load, previous = kind.is_single_access and "ldr" in mnemonic, (mnemonic, operands)
    return cycles
