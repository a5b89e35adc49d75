"""Modelled Cortex-M4 cycles: instructions weighted by the core's published timings.

Counting instructions alone rewards slow code there: VFMA takes three cycles where VMUL and VADD take one each, a load
of eight registers takes nine, and float arithmetic takes a cycle more when the next instruction reads its result. The
model assumes no flash wait states. It ranks two programs; it is not a measurement of silicon.
"""

import re
from collections.abc import Iterable

MODELLED_CPU = "cortex-m4"
TAKEN_BRANCH = 2  # the pipeline refill: 1 to 3 in the manual

_FLOAT_ARITHMETIC = r"v(add|sub|n?mul|div|sqrt|fn?m[as]|n?ml[as]|cvt)"
_FIXED = [(r"v(div|sqrt)", 14), (r"[su]div", 7), (r"v(fn?m[as]|n?ml[as])", 3), (r"(ldr|str)d", 3), (r"tb[bh]", 2)]


def _words(operands: str) -> int:
    """The number of 32-bit words in a register list such as {r4, r5, lr} or {d8-d15}."""
    total = 0
    for item in operands[operands.index("{") + 1 : operands.index("}")].split(", "):
        span = re.fullmatch(r"[rsd](\d+)-[rsd](\d+)", item)
        total += (int(span[2]) - int(span[1]) + 1 if span else 1) * (2 if item[0] == "d" else 1)
    return total


def _float_sources(mnemonic: str, operands: str) -> list[str]:
    """The registers that an instruction waits for. A multiply-add reads its addend a cycle late."""
    if not mnemonic.startswith("v") or mnemonic.startswith(("vld", "vpop")):
        return []
    writes_first = operands.startswith("s") and not mnemonic.startswith(("vst", "vcmp"))
    return re.findall(r"\bs\d+", operands)[writes_first:]


def block_cycles(instructions: Iterable[tuple[str, str]]) -> list[int]:
    """The cycles of each instruction, given as mnemonic and operands, in a run without a taken branch."""
    cycles, after_load, pending = [], False, None
    for mnemonic, operands in instructions:
        fixed = next((count for pattern, count in _FIXED if re.match(pattern, mnemonic)), None)
        is_single_access = fixed is None and bool(re.match(r"v?(ldr|str)", mnemonic))
        if fixed:
            cycles.append(fixed)
        elif re.match(r"v?(ldm|stm|push|pop)", mnemonic):
            cycles.append(1 + _words(operands))
        elif is_single_access:  # neighbouring accesses overlap, and a store is buffered
            cycles.append((1 if after_load or mnemonic.startswith("str") else 2) + operands.startswith("d"))
        else:
            cycles.append(2 if mnemonic.startswith("vmov") and operands.count(",") > 1 else 1)
        cycles[-1] += pending in _float_sources(mnemonic, operands)
        pending = operands.split(",")[0] if re.match(_FLOAT_ARITHMETIC, mnemonic) else None
        after_load = is_single_access and "ldr" in mnemonic
    return cycles
