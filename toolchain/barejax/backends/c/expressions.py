"""C expressions as text that knows its type and precedence.

The expression for an LLVM integer has its signed value, in any C type that holds it. An i1 is 0 or 1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from barejax.backends.c.ir import FLOAT_BITS, bits, is_integer

ATOM, UNARY, PRODUCT, SUM, OTHER, TERNARY = range(6)
_LEVELS = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_COMMON_TYPES = ("double", "float", "uint64_t", "int64_t", "uint32_t")  # C's usual conversions pick the first


@dataclass(frozen=True)
class Expression:
    text: str
    c_type: str
    level: int = ATOM
    reads_memory: bool = False
    literal: int | None = None
    uncast: Expression | None = None  # what this is a cast of, where casting back gives that again
    opposite: Expression | None = None

    def within(self, level: int) -> str:
        """The text, in parentheses if it binds more loosely than `level`."""
        return self.text if self.level <= level else f"({self.text})"


def container_bits(type_: str) -> int:
    return max(8, 1 << (bits(type_) - 1).bit_length())


def c_type(type_: str) -> str:
    if is_integer(type_):
        return "bool" if type_ == "i1" else f"int{container_bits(type_)}_t"
    return "void *" if type_ == "ptr" else type_


def arithmetic_bits(type_: str) -> int:
    """The width at which C computes with this integer type."""
    return max(32, container_bits(type_))


def _compose(text: str, type_: str, level: int, *parts: Expression) -> Expression:
    return Expression(text, type_, level, any(part.reads_memory for part in parts))


def integer(number: int) -> Expression:
    if number in (-(1 << 31), -(1 << 63)):  # C has no literal for these
        return Expression(f"INT{number.bit_length()}_MIN", f"int{number.bit_length()}_t", literal=number)
    if abs(number) < 1 << 31:
        return Expression(str(number), "int32_t", UNARY if number < 0 else ATOM, literal=number)
    return Expression(f"INT64_C({number})", "int64_t", literal=number)


def unsigned_integer(number: int, width: int) -> Expression:
    number %= 1 << width
    digits = f"{number:#x}" if number > 0xFFFF else str(number)
    return Expression(f"{digits}u" if width == 32 else f"UINT64_C({digits})", f"uint{width}_t")


def float_literal(number: np.floating) -> str:
    """The shortest decimal that reads back as this finite number."""
    plain = not number or 1e-4 <= abs(number) < 1e9
    text = (np.format_float_positional if plain else np.format_float_scientific)(number, trim="0")
    return text + "f" * (number.itemsize == 4)


def constant(type_: str, number: int) -> Expression:
    if type_ == "i1":
        return Expression("true" if number else "false", "bool", literal=number)
    if type_ not in FLOAT_BITS:
        return integer(number)
    width = bits(type_)
    value = np.array([number], f"u{width // 8}").view(f"f{width // 8}")[0]
    if not np.isfinite(value):
        return call(f"bj_f{width}_from_bits", type_, unsigned_integer(number, width))
    return Expression(float_literal(value), type_, UNARY if np.signbit(value) else ATOM)


def call(name: str, type_: str, *arguments: Expression) -> Expression:
    return _compose(f"{name}({', '.join(argument.text for argument in arguments)})", type_, ATOM, *arguments)


def cast(type_: str, operand: Expression) -> Expression:
    if operand.c_type == type_:
        return operand
    if operand.uncast and operand.uncast.c_type == type_:
        return operand.uncast
    if operand.literal is not None and type_ in ("uint32_t", "uint64_t"):
        return unsigned_integer(operand.literal, int(type_[4:6]))
    reversible = type_.removeprefix("u") == operand.c_type.removeprefix("u")
    result = _compose(f"({type_}){operand.within(UNARY)}", type_, UNARY, operand)
    return replace(result, uncast=operand if reversible else None)


def _common_type(*operands: Expression) -> str:
    return next((name for name in _COMMON_TYPES if any(operand.c_type == name for operand in operands)), "int32_t")


def unary(symbol: str, operand: Expression) -> Expression:
    inner = operand.within(ATOM if operand.text.startswith("-") else UNARY)
    return _compose(symbol + inner, "bool" if symbol == "!" else _common_type(operand), UNARY, operand)


def binary(left: Expression, symbol: str, right: Expression) -> Expression:
    """Beyond + - * / and %, operands get parentheses that C does not need, and that compilers and readers want."""
    level = _LEVELS.get(symbol, OTHER)
    is_comparison = symbol in _OPPOSITE
    loosest = (level, level - 1) if symbol in _LEVELS else (SUM, SUM) if is_comparison else (UNARY, UNARY)
    first, second = (
        f"({e.text})" if e.text[0] == "!" and symbol not in "&&||" else e.within(limit)
        for e, limit in zip((left, right), loosest)
    )
    type_ = (
        "bool" if is_comparison or symbol in ("&&", "||") else _common_type(left, left if symbol in "<<>>" else right)
    )
    result = _compose(f"{first} {symbol} {second}", type_, level, left, right)
    if is_comparison and (symbol in ("==", "!=") or left.c_type not in FLOAT_BITS):
        return replace(result, opposite=replace(result, text=f"{first} {_OPPOSITE[symbol]} {second}", opposite=result))
    return result


def negate(condition: Expression) -> Expression:
    return condition.opposite or replace(unary("!", condition), opposite=condition)


def choose(condition: Expression, yes: Expression, no: Expression) -> Expression:
    type_ = "bool" if yes.c_type == no.c_type == "bool" else _common_type(yes, no)
    text = f"{condition.within(OTHER)} ? {yes.within(OTHER)} : {no.within(OTHER)}"
    return _compose(text, type_, TERNARY, condition, yes, no)


def element(array: str, type_: str, index: Expression) -> Expression:
    return Expression(f"{array}[{index.text}]", type_, reads_memory=True)


def widened(operand: Expression, type_: str) -> Expression:
    """As the left operand, this makes C compute at the full width of `type_`."""
    return cast("int64_t", operand) if arithmetic_bits(type_) == 64 else operand


def low_bits(operand: Expression, type_: str) -> Expression:
    """An unsigned expression, 32 or 64 bits wide, whose low bits are the operand's. Arithmetic on it wraps."""
    return cast(f"uint{arithmetic_bits(type_)}_t", operand)


def unsigned(operand: Expression, type_: str) -> Expression:
    """The operand's value when it is read as unsigned, 32 or 64 bits wide."""
    width = arithmetic_bits(type_)
    if type_ == "i1" or bits(type_) == width:
        return low_bits(operand, type_)
    if operand.literal is not None:
        return unsigned_integer(operand.literal % (1 << bits(type_)), width)
    if bits(type_) == container_bits(type_):
        return low_bits(cast(f"u{c_type(type_)}", operand), type_)
    return binary(low_bits(operand, type_), "&", unsigned_integer((1 << bits(type_)) - 1, width))


def wrapped(operand: Expression, type_: str) -> Expression:
    """The value of `type_` that has the operand's low bits."""
    if type_ == "i1":
        return binary(binary(operand, "&", integer(1)), "!=", integer(0))
    if bits(type_) == container_bits(type_):
        return cast(c_type(type_), operand)
    width = arithmetic_bits(type_)
    spare = integer(width - bits(type_))
    return binary(cast(f"int{width}_t", binary(low_bits(operand, type_), "<<", spare)), ">>", spare)


def reinterpreted(operand: Expression, source: str, type_: str) -> Expression:
    """The same bits as another type of the same size."""
    if is_integer(source) == is_integer(type_):
        return operand
    width = bits(type_)
    if is_integer(source):
        return call(f"bj_f{width}_from_bits", type_, low_bits(operand, source))
    return wrapped(call(f"bj_f{width}_to_bits", f"uint{width}_t", operand), type_)
