"""The small C functions that stand for LLVM's intrinsics. A file gets only those that it calls."""

import functools
import re
from collections.abc import Iterator
from string import Template

import numpy as np

# Each definition follows those that it calls. A loop carries its label and pragmas between @ signs.
_INTEGER = """
static inline $I bj_min_$i($I a, $I b) { return a < b ? a : b; }

static inline $I bj_max_$i($I a, $I b) { return a > b ? a : b; }

static inline $U bj_min_$u($U a, $U b) { return a < b ? a : b; }

static inline $U bj_max_$u($U a, $U b) { return a > b ? a : b; }

static inline $I bj_clamp_$i($I x, $I low, $I high) { return x < low ? low : x > high ? high : x; }

static inline $U bj_abs_$i($I x) { return x < 0 ? 0u - ($U)x : ($U)x; }

static inline int32_t bj_compare_$i($I a, $I b) { return (a > b) - (a < b); }

static inline int32_t bj_compare_$u($U a, $U b) { return (a > b) - (a < b); }

static inline $U bj_ctpop_$u($U x) {
    x -= (x >> 1) & ($MAX / 3);
    x = (x & ($MAX / 5)) + ((x >> 2) & ($MAX / 5));
    x = (x + (x >> 4)) & ($MAX / 17);
    x += x >> 8;
    x += x >> 16;
    x += x >> 16 >> 16;
    return x & 127u;
}

static inline $U bj_ctlz_$u($U x, uint32_t width) {
    x |= x >> 1;
    x |= x >> 2;
    x |= x >> 4;
    x |= x >> 8;
    x |= x >> 16;
    x |= x >> 16 >> 16;
    return width - bj_ctpop_$u(x);
}

static inline $U bj_cttz_$u($U x, uint32_t width) { return x ? bj_ctpop_$u(~x & (x - 1u)) : width; }

static inline $U bj_fshl_$u($U high, $U low, $U amount, uint32_t width) {
    amount %= width;
    return (high << amount) | (low >> 1 >> (width - 1u - amount));
}

static inline $U bj_fshr_$u($U high, $U low, $U amount, uint32_t width) {
    amount %= width;
    return (high << 1 << (width - 1u - amount)) | (low >> amount);
}

static inline $U bj_bswap_$u($U x, uint32_t width) {
    x = ((x >> 8) & ($MAX / 257)) | ((x & ($MAX / 257)) << 8);
    x = ((x >> 16) & ($MAX / 65537)) | ((x & ($MAX / 65537)) << 16);
    return ((x >> (32 % $N)) | (x << (32 % $N))) >> (${N}u - width);
}

static inline $U bj_bitreverse_$u($U x, uint32_t width) {
    x = ((x >> 1) & ($MAX / 3)) | ((x & ($MAX / 3)) << 1);
    x = ((x >> 2) & ($MAX / 5)) | ((x & ($MAX / 5)) << 2);
    x = ((x >> 4) & ($MAX / 17)) | ((x & ($MAX / 17)) << 4);
    return bj_bswap_$u(x, $N) >> (${N}u - width);
}

static inline bool bj_add_overflows_$i($I a, $I b, $I low, $I high) { return b < 0 ? a < low - b : a > high - b; }

static inline bool bj_sub_overflows_$i($I a, $I b, $I low, $I high) { return b < 0 ? a > high + b : a < low + b; }

static inline bool bj_mul_overflows_$i($I a, $I b, $I low, $I high) {
    return b != 0 && bj_abs_$i(a) > bj_abs_$i((a < 0) != (b < 0) ? low : high) / bj_abs_$i(b);
}

static inline bool bj_add_overflows_$u($U a, $U b, $U high) { return a > high - b; }

static inline bool bj_sub_overflows_$u($U a, $U b, $U high) { return ((a - b) & high) > a; }

static inline bool bj_mul_overflows_$u($U a, $U b, $U high) { return b != 0 && a > high / b; }

static inline $I bj_add_sat_$i($I a, $I b, $I low, $I high) {
    return bj_add_overflows_$i(a, b, low, high) ? (b < 0 ? low : high) : a + b;
}

static inline $I bj_sub_sat_$i($I a, $I b, $I low, $I high) {
    return bj_sub_overflows_$i(a, b, low, high) ? (b < 0 ? high : low) : a - b;
}

static inline $U bj_add_sat_$u($U a, $U b, $U high) { return a > high - b ? high : a + b; }

static inline $U bj_sub_sat_$u($U a, $U b, $U high) { return a < b ? 0u : (a - b) & high; }
"""

_FLOAT = """
static inline $U bj_${f}_to_bits($F x) {
    union { $F number; $U bits; } both;
    both.number = x;
    return both.bits;
}

static inline $F bj_${f}_from_bits($U x) {
    union { $F number; $U bits; } both;
    both.bits = x;
    return both.number;
}

static inline bool bj_isnan_$f($F x) { return x != x; }

static inline bool bj_differs_$f($F a, $F b) { return a < b || a > b; }

static inline $F bj_fabs_$f($F x) { return bj_${f}_from_bits(bj_${f}_to_bits(x) & ($MAX >> 1)); }

static inline $F bj_copysign_$f($F x, $F sign) {
    return bj_${f}_from_bits((bj_${f}_to_bits(x) & ($MAX >> 1)) | (bj_${f}_to_bits(sign) & ~($MAX >> 1)));
}

static inline $F bj_minnum_$f($F a, $F b) { return a < b || b != b ? a : b; }

static inline $F bj_maxnum_$f($F a, $F b) { return a > b || b != b ? a : b; }

static inline $F bj_minimum_$f($F a, $F b) {
    return a == b ? bj_${f}_from_bits(bj_${f}_to_bits(a) | bj_${f}_to_bits(b)) : a < b || a != a ? a : b;
}

static inline $F bj_maximum_$f($F a, $F b) {
    return a == b ? bj_${f}_from_bits(bj_${f}_to_bits(a) & bj_${f}_to_bits(b)) : a > b || a != a ? a : b;
}

static inline $F bj_trunc_$f($F x) { return bj_fabs_$f(x) < $WHOLE ? bj_copysign_$f(($F)($I)x, x) : x; }

static inline $F bj_floor_$f($F x) { return bj_trunc_$f(x) > x ? bj_trunc_$f(x) - 1 : bj_trunc_$f(x); }

static inline $F bj_ceil_$f($F x) { return -bj_floor_$f(-x); }

static inline $F bj_round_$f($F x) {
    $F whole = bj_trunc_$f(x);
    return bj_fabs_$f(x - whole) * 2 >= 1 ? whole + bj_copysign_$f(1, x) : whole;
}

static inline $F bj_rint_$f($F x) {
    $F shifted = bj_fabs_$f(x) + $WHOLE;
    return bj_fabs_$f(x) < $WHOLE ? bj_copysign_$f(shifted - $WHOLE, x) : x;
}

static inline bool bj_is_class_$f($F x, uint32_t classes) {
    $U size = bj_${f}_to_bits(x) & ($MAX >> 1), normal = ($U)1 << $M;
    uint32_t kind = size == 0 ? 0u : size < normal ? 1u : size < $INFINITY ? 2u : 3u;
    if (size > $INFINITY) return (classes & (size & (normal >> 1) ? 2u : 1u)) != 0;
    return (classes & (size == bj_${f}_to_bits(x) ? 64u << kind : 32u >> kind)) != 0;
}

@#ifdef __SYNTHESIS__
#include <math.h>
#endif
@static inline $F bj_sqrt_$f($F x) { /* correctly rounded, one bit a step */
@#ifdef __SYNTHESIS__
    return $SQRT(x); /* the tool's own core. A simulation gets the same number without linking libm */
#else
@    if (!(x > 0) || bj_${f}_to_bits(x) == $INFINITY) return x < 0 ? bj_${f}_from_bits($MAX >> 1) : x;
    bool tiny = bj_${f}_to_bits(x) >> $M == 0;
    $U bits = bj_${f}_to_bits(tiny ? x * $WHOLE * $WHOLE : x), one = ($U)1 << $M, root = 0;
    $U exponent = (bits >> $M) + ($INFINITY >> $M) / 2;
    $U rest = ((bits & (one - 1u)) | one) << (1u + (exponent & 1u));
    for (int32_t bit = 0; bit < $STEPS; bit++) {
        $U trial = 2u * root + (2u * one >> bit);
        root += rest >= trial ? 2u * one >> bit : 0u;
        rest = 2u * (rest >= trial ? rest - trial : rest);
    }
    return bj_${f}_from_bits(((exponent / 2u - 1u - (tiny ? ${M}u : 0u)) << $M) + (root + 1u) / 2u);
@#endif
@}
"""

_CONVERSION = """
static inline int${W}_t bj_to_i${W}_$f($F x) {
    return x >= $HALF ? INT${W}_MAX : x > -$HALF ? (int${W}_t)x : x < 0 ? INT${W}_MIN : 0;
}

static inline uint${W}_t bj_to_u${W}_$f($F x) { return x >= 2 * $HALF ? UINT${W}_MAX : x > 0 ? (uint${W}_t)x : 0u; }
"""

_HELPER_NAME = re.compile(r"\bbj_\w+")


def _instances() -> Iterator[str]:
    for width, float_type, suffix in ((32, "float", "f"), (64, "double", "")):
        mantissa = np.finfo(f"float{width}").nmant
        words = {
            "i": f"i{width}",
            "u": f"u{width}",
            "f": f"f{width}",
            "N": width,
            "M": mantissa,
            "STEPS": mantissa + 2,
            "I": f"int{width}_t",
            "U": f"uint{width}_t",
            "F": float_type,
            "SQRT": f"sqrt{suffix}",
            "MAX": f"UINT{width}_MAX",
            "WHOLE": f"{1 << mantissa}.0{suffix}",  # from here up, every float is a whole number
            "INFINITY": f"UINT{width}_C({(1 << width - 1) - (1 << mantissa):#x})",
        }
        yield Template(_INTEGER + _FLOAT).substitute(words)
        for result in (32, 64):
            yield Template(_CONVERSION).substitute(words, W=result, HALF=f"{1 << result - 1}.0{suffix}")


@functools.cache
def _definitions() -> dict[str, str]:
    texts = [text.strip() for instance in _instances() for text in instance.split("\n\n")]
    return {_HELPER_NAME.findall(text)[0]: text for text in texts}


def helpers_for(code: str, *, for_synthesis: bool = False) -> list[str]:
    """The definitions that `code` needs."""
    needed, found = set(_HELPER_NAME.findall(code)), []
    for name, text in reversed(_definitions().items()):
        if name in needed:
            needed.update(_HELPER_NAME.findall(text))
            found.append(re.sub("@([^@]*)@", r"\1" if for_synthesis else "", text))
    return found[::-1]
