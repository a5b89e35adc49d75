"""The time granted to the compiler's helpers, which come from the user's toolchain and not from the archive."""

import re

from barejax.registry import Target

# The most instructions on a Cortex-M0+, on a core with Thumb-2, and on RV32 or any other. The first row that fits
# counts. tests/deploy/library/test_helper_times.py holds these against the code of libgcc and of Zig's runtime.
_INSTRUCTIONS = (
    (r"__aeabi_(lmul|llsl|llsr|lasr)|__(mul|ashl|ashr|lshr)di3|__(clz|ctz|popcount)[sd]i2", 100, 100, 100),
    (r"__aeabi_u?idiv(mod)?|__u?(div|mod)si3", 700, 700, 700),
    (r"__aeabi_u?ldivmod|__u?(div|mod)di3", 3000, 1500, 1500),
    (r"__aeabi_ddiv|__divdf3", 3000, 1500, 1500),
    (r"__aeabi_fdiv|__divsf3", 800, 400, 400),
    (r"__aeabi_([fd]2u?lz|u?l2[fd])|__fix(uns)?[sd]fdi|__float(un)?di[sd]f", 3000, 1500, 1500),
    (r"__aeabi_(d\w+|\w+2d)|__\w+df\w*", 900, 500, 500),
    (r"__aeabi_(f\w+|u?i2f)|__\w+sf\w*", 400, 200, 200),
)
CYCLES_EACH = 3  # more than any helper takes on average


def helper_instructions(name: str, target: Target) -> int | None:
    """None for a function that is not such a helper."""
    column = 3 if target.architecture != "arm" else 2 if target.wide_multiply else 1
    return next((int(row[column]) for row in _INSTRUCTIONS if re.fullmatch(str(row[0]), name)), None)
