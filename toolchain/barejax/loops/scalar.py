"""Values in registers, with Python's operators. Constants fold, and integers carry their range.

These are the machine's own operations: a shift by the width or more, a division by zero and a float that does
not fit its integer type are undefined. `arithmetic` builds XLA's total operations from them. Both operands have
one dtype, which decides between signed and unsigned; a Python number takes the dtype of the other operand.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from barejax.loops.ir import register_type
from barejax.loops.operators import Name, Operator
from barejax.support import dtypes

if TYPE_CHECKING:
    from barejax.loops.builder import Builder

Operand: TypeAlias = "Scalar | int | float | np.generic"
Range: TypeAlias = tuple[int, int]


class Scalar:
    """A number or, with `lanes` above one, a vector. A constant vector has `constant` in each lane."""

    __slots__ = ("builder", "constant", "dtype", "high", "lanes", "low", "negation_of")
    __array_ufunc__ = None  # so that `np.float32(2) * x` reaches __rmul__

    def __init__(
        self, builder: Builder, dtype: np.dtype, lanes: int = 1, constant: Any = None, within: Range | None = None
    ) -> None:
        self.builder, self.dtype, self.lanes, self.constant = builder, dtype, lanes, constant
        self.low, self.high = 0, 0
        self.negation_of: Scalar | None = None
        if dtype.kind in "iub":
            self.low, self.high = dtypes.limits(dtype)
            if constant is not None:
                self.low = self.high = int(constant)
            elif within and self.low <= within[0] <= within[1] <= self.high:
                self.low, self.high = within

    @property
    def type(self) -> str:
        return register_type(self.dtype, self.lanes)

    def like(self, number: Operand) -> Scalar:
        return number if isinstance(number, Scalar) else self.builder.constant(number, self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a Scalar is only known at run time: use builder.select or builder.if_")

    def __add__(self, other: Operand) -> Scalar:
        return _binary("add", self, self.like(other))

    def __sub__(self, other: Operand) -> Scalar:
        return _binary("sub", self, self.like(other))

    def __mul__(self, other: Operand) -> Scalar:
        return _binary("mul", self, self.like(other))

    def __truediv__(self, other: Operand) -> Scalar:
        """For integers this rounds toward zero, as in C."""
        return _binary("div", self, self.like(other))

    def __mod__(self, other: Operand) -> Scalar:
        """For integers only, with the sign of the dividend, as in C."""
        return _binary("rem", self, self.like(other))

    def __and__(self, other: Operand) -> Scalar:
        return _binary("and", self, self.like(other))

    def __or__(self, other: Operand) -> Scalar:
        return _binary("or", self, self.like(other))

    def __xor__(self, other: Operand) -> Scalar:
        return _binary("xor", self, self.like(other))

    def __lshift__(self, other: Operand) -> Scalar:
        return _binary("shl", self, self.like(other))

    def __rshift__(self, other: Operand) -> Scalar:
        return _binary("shr", self, self.like(other))

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __rsub__(self, other: Operand) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: Operand) -> Scalar:
        return self.like(other) / self

    def __rlshift__(self, other: Operand) -> Scalar:
        return self.like(other) << self

    def __rrshift__(self, other: Operand) -> Scalar:
        return self.like(other) >> self

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __neg__(self) -> Scalar:
        if self.dtype.kind != "f":
            return 0 - self
        if self.constant is not None:
            return self.like(-self.constant)
        if self.negation_of is not None:
            return self.negation_of
        result = self._apply("arith.negf")
        result.negation_of = self
        return result

    def __abs__(self) -> Scalar:
        if self.dtype.kind != "f":
            return self.maximum(-self) if self.low < 0 else self
        return self.like(abs(self.constant)) if self.constant is not None else self._apply("math.absf")

    def __lt__(self, other: Operand) -> Scalar:
        return _compare("lt", self, self.like(other))

    def __le__(self, other: Operand) -> Scalar:
        return _compare("le", self, self.like(other))

    def __gt__(self, other: Operand) -> Scalar:
        return _compare("gt", self, self.like(other))

    def __ge__(self, other: Operand) -> Scalar:
        return _compare("ge", self, self.like(other))

    def eq(self, other: Operand) -> Scalar:
        return _compare("eq", self, self.like(other))

    def ne(self, other: Operand) -> Scalar:
        """True for NaN; every other comparison is false for it."""
        return _compare("ne", self, self.like(other))

    def minimum(self, other: Operand) -> Scalar:
        """For integers only."""
        return _binary("min", self, self.like(other))

    def maximum(self, other: Operand) -> Scalar:
        """For integers only."""
        return _binary("max", self, self.like(other))

    def copysign(self, sign: Scalar) -> Scalar:
        return self.builder.op(Operator("math.copysign"), self.builder.same_lanes(self, sign), self.dtype)

    def hardware_sqrt(self) -> Scalar:
        """Only where the target's FPU has this precision."""
        return self._apply("math.sqrt")

    def leading_zeros(self) -> Scalar:
        return self._apply("math.ctlz", (0, dtypes.bits(self.dtype)))

    def population_count(self) -> Scalar:
        return self._apply("math.ctpop", (0, dtypes.bits(self.dtype)))

    def _apply(self, name: Name, within: Range | None = None) -> Scalar:
        return self.builder.op(Operator(name), (self,), self.dtype, within)

    def fenced(self) -> Scalar:
        """A vector that LLVM cannot see through. For Helium it merges some operations into wrong instructions."""
        if self.lanes == 1:
            return self
        return self.builder.op(Operator("llvm.call_intrinsic", intrinsic="llvm.arithmetic.fence"), (self,), self.dtype)

    def astype(self, dtype: DTypeLike) -> Scalar:
        """C's conversion between bool (as a source), integers, float32 and float64."""
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.constant is not None:
            undefined = dtype.kind != "f" and not np.isfinite(self.constant)
            return self.builder.constant(0 if undefined else self.constant, dtype, self.lanes)
        extends, sign = dtypes.bits(dtype) > dtypes.bits(self.dtype), "s" if self.dtype.kind == "i" else "u"
        if self.dtype.kind == "f":
            name = ("extf" if extends else "truncf") if dtype.kind == "f" else "fpto" + "us"[dtype.kind == "i"] + "i"
            return self.fenced()._cast(name, dtype)
        if dtype.kind == "f":
            return self._cast(f"{sign}itofp", dtype).fenced()
        same = dtypes.bits(dtype) == dtypes.bits(self.dtype)
        return self._cast(f"ext{sign}i" if extends else "bitcast" if same else "trunci", dtype, (self.low, self.high))

    def bitcast(self, dtype: DTypeLike) -> Scalar:
        """The same bits as another type of the same size."""
        dtype = np.dtype(dtype)
        assert dtype.itemsize == self.dtype.itemsize
        if dtype == self.dtype or dtypes.is_integer(dtype) and dtypes.is_integer(self.dtype):
            return self.astype(dtype)
        if self.constant is not None:
            return self.builder.constant(np.asarray(self.constant).view(dtype)[()], dtype, self.lanes)
        return self._cast("bitcast", dtype)

    def _cast(self, name: str, dtype: np.dtype, within: Range | None = None) -> Scalar:
        return self.builder.op(Operator(_arith(name)), (self,), dtype, within)


def _arith(name: str) -> Name:
    return cast(Name, f"arith.{name}")


def _truncating_division(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_FOLD_INTEGERS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, f"__{name}__") for name in ("add", "sub", "mul", "and", "or", "xor")},
    "div": _truncating_division,
    "rem": lambda a, b: a - b * _truncating_division(a, b),
    "shl": lambda a, b: a << b % 64,
    "shr": lambda a, b: a >> b % 64,
    "min": min,
    "max": max,
}
_FOLD_FLOATS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_COMMUTATIVE = {"add", "mul", "and", "or", "xor", "min", "max"}
_BY_SIGN = {"div", "rem", "shr", "min", "max"}


def _range(name: str, a: Scalar, b: Scalar) -> Range | None:
    """Bounds on the exact result, which may be outside the type."""
    if name == "and":
        return (0, min(x.high for x in (a, b) if x.low >= 0)) if a.low >= 0 or b.low >= 0 else None
    if name in ("or", "xor"):
        return (0, (1 << max(a.high, b.high).bit_length()) - 1) if a.low >= 0 and b.low >= 0 else None
    if name == "rem":
        return (max(min(a.low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1)) if b.low > 0 else None
    if name == "div" and b.low <= 0 or name in ("shl", "shr") and not 0 <= b.low <= b.high < dtypes.bits(a.dtype):
        return None
    corners = [_FOLD_INTEGERS[name](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _binary(name: str, a: Scalar, b: Scalar) -> Scalar:
    assert a.dtype == b.dtype and a.dtype not in dtypes.HALVES, (name, a.dtype, b.dtype)
    if a.constant is not None and b.constant is None and name in _COMMUTATIVE:
        a, b = b, a
    return _float_binary(name, a, b) if a.dtype.kind == "f" else _integer_binary(name, a, b)


def _integer_binary(name: str, a: Scalar, b: Scalar) -> Scalar:
    if a.constant is not None and b.constant is not None:
        result = _FOLD_INTEGERS[name](int(a.constant), int(b.constant))
        return a.like(result & 1 if a.dtype == dtypes.BOOL else result)
    least, greatest = dtypes.limits(a.dtype)
    if b.constant is not None:
        ones = -1 if least else greatest
        identity = {"mul": 1, "div": 1, "and": ones, "min": greatest, "max": least, "rem": None}.get(name, 0)
        if b.low == identity:
            return a
        if name == "or" and b.low == ones:
            return b
    if name in ("min", "max") and (a.high <= b.low or b.high <= a.low):
        return a if (a.high <= b.low) == (name == "min") else b
    within = _range(name, a, b)
    exact = within is not None and least <= within[0] and within[1] <= greatest
    if within and exact and within[0] == within[1]:
        return a.like(within[0])
    sign = ("s" if least and min(a.low, b.low) < 0 else "u") if name in ("div", "rem") else "s" if least else "u"
    flag: Literal["nsw", "nuw"] = "nsw" if least else "nuw"
    no_wrap = flag if exact and name in ("add", "sub", "mul", "shl") else None
    operation = Operator(_arith(f"{name}{sign * (name in _BY_SIGN)}i"), no_wrap=no_wrap)
    return a.builder.op(operation, a.builder.same_lanes(a, b), a.dtype, within)


def _float_binary(name: str, a: Scalar, b: Scalar) -> Scalar:
    builder = a.builder
    if a.constant is not None and b.constant is not None:
        with np.errstate(all="ignore"):
            return a.like(_FOLD_FLOATS[name](a.constant, b.constant))
    if b.constant is not None:
        if name in ("mul", "div") and abs(b.constant) == 1:
            return a if b.constant == 1 else -a
        if b.constant == 0 and name != "div" and not builder.strict:
            return b if name == "mul" else a
    elif a.constant is not None and a.constant == 0 and name == "sub" and not builder.strict:
        return -b
    if name == "mul" and (a.negation_of is not None or b.negation_of is not None):
        return -(-a * b) if a.negation_of is not None else -(a * -b)
    if name in ("add", "sub") and b.negation_of is not None:
        return a - b.negation_of if name == "add" else a + b.negation_of
    if name == "add" and a.negation_of is not None:
        return b - a.negation_of
    if name == "sub" and a.negation_of is not None and not builder.strict:
        return -(a.negation_of + b)
    fuse = builder.target.fused_multiply_add and not builder.strict and name != "div"
    return builder.op(Operator(_arith(f"{name}f"), contract=fuse), builder.same_lanes(a, b), a.dtype)


def _compare_floats(name: str, a: Scalar, b: Scalar) -> Scalar:
    comparison = Operator("arith.cmpf", predicate=("u" if name == "ne" else "o") + name)
    # For Helium, LLVM turns c > x into a test that NaN passes if it sees that c repeats one number.
    if max(a.lanes, b.lanes) == 1 or a.constant is not None or b.constant is not None:
        return a.builder.op(comparison, [x.fenced() for x in a.builder.same_lanes(a, b)], dtypes.BOOL)
    # It looks for NaN that way too, wherever it finds that both are the same. So the bits decide.
    ordered = functools.reduce(operator.and_, [x.bitcast(dtypes.I32) & 0x7FFFFFFF <= 0x7F800000 for x in (a, b)])
    if a is b:
        holds = a.builder.constant(getattr(operator, name)(0, 0), dtypes.BOOL)
    else:
        holds = a.builder.op(comparison, a.builder.same_lanes(a, b), dtypes.BOOL)
    return holds | ~ordered if name == "ne" else holds & ordered


def _compare(name: str, a: Scalar, b: Scalar) -> Scalar:
    assert a.dtype == b.dtype and a.dtype not in dtypes.HALVES, (name, a.dtype, b.dtype)
    builder, test = a.builder, getattr(operator, name)
    if a.constant is not None and b.constant is not None:
        return builder.constant(test(a.constant, b.constant), dtypes.BOOL)
    if a.dtype.kind == "f":
        return _compare_floats(name, a, b)
    if name in ("eq", "ne"):
        if a.high < b.low or b.high < a.low or a is b:
            return builder.constant((a is b) == (name == "eq"), dtypes.BOOL)
        predicate = name
    else:
        if test(a.low, b.high) == test(a.high, b.low):
            return builder.constant(test(a.low, b.high), dtypes.BOOL)
        predicate = ("s" if a.dtype.kind == "i" else "u") + name
    return builder.op(Operator("arith.cmpi", predicate=predicate), builder.same_lanes(a, b), dtypes.BOOL)
