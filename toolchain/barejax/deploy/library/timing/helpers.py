"""The time granted to the compiler's helpers, which come from the user's toolchain and not from the archive."""

import re

from barejax.registry import Target

# The most instructions on a Cortex-M0+, on a core with Thumb-2, and on RV32 or any other. The first row that fits
# counts. tests/deploy/library/test_helper_times.py holds these against the code of libgcc and of Zig's runtime.
_INSTRUCTIONS = {
    r"__aeabi_(lmul|llsl|llsr|lasr)|__(mul|ashl|ashr|lshr)di3|__(clz|ctz|popcount)[sd]i2": (80, 40, 80),
    r"__aeabi_u?idiv(mod)?": (2_800, 1_300, 1_300),
    r"__aeabi_u?ldivmod|__u?(div|mod)di3": (14_000, 5_500, 1_500),
    r"__aeabi_ddiv|__divdf3": (22_000, 4_000, 400),
    r"__aeabi_dmul|__muldf3": (700, 900, 350),
    r"__aeabi_f(div|mul)|__(div|mul)sf3": (700, 1_100, 250),
    r"__aeabi_([fd]2u?lz|u?l2[fd])|__fix(uns)?[sd]fdi|__float(un)?di[sd]f": (2_000, 2_200, 150),
    r"__aeabi_[fd]cmp\w+|__(eq|ne|[lg][te]|unord)[sd]f2": (90, 60, 60),
    r"__aeabi_d(add|r?sub)|__(add|sub)df3": (550, 250, 350),
    r"__aeabi_f(add|r?sub)|__(add|sub)sf3": (250, 120, 220),
    r"__aeabi_[fd]2uiz": (400, 40, 40),
    r"__aeabi_([fd]2(iz|[fd])|u?i2[fd])|__(fix(uns)?[sd]fsi|float(un)?si[sd]f|extendsfdf2|truncdfsf2)": (120, 80, 100),
}
CYCLES_EACH = 3  # more than any helper takes on average


def helper_instructions(name: str, target: Target) -> int | None:
    """None for a function that is not such a helper."""
    column = 2 if target.architecture != "arm" else 1 if target.wide_multiply else 0
    return next((counts[column] for pattern, counts in _INSTRUCTIONS.items() if re.fullmatch(pattern, name)), None)
