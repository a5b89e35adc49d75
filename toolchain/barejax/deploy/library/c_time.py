"""The time bounds in NAME.h."""

from collections.abc import Callable, Mapping

from barejax.support.signature import Signature
from barejax.support.timing import TimeBound, longest

_INSTRUCTIONS = "/* No call takes more, with the compiler's helpers and without interrupts. */"
_CYCLES = "/* The same in modelled cycles, with the flash wait states of the board, if one was named. */"


def time_macros(signature: Signature, timing: Mapping[str, TimeBound], as_comment: Callable[[str], str]) -> str:
    """For the whole program and, in an object, for each method. What has no bound has no macro."""
    if not timing:
        return ""
    whole = longest(list(timing.values()))
    bounds = {signature.name: whole} | (dict(timing) if signature.methods else {})
    lines = [f"/* There is no bound on the time: {as_comment(whole.obstacle)}. */"] if whole.obstacle else []
    for comment, key in ((_INSTRUCTIONS, "max_instructions"), (_CYCLES, "max_cycles")):
        values = {f"{name}_{key}".upper(): bound.as_dict()[key] for name, bound in bounds.items()}
        macros = [f"#define {name} {value}" for name, value in values.items() if value is not None and value < 2**63]
        lines += [comment, *macros] if macros else []
    return "".join(f"{line}\n" for line in lines)
