"""The C expression for each LLVM operation that computes a value.

Every expression is defined for all operands where LLVM's operation merely gives poison, because LLVM computes such
values ahead of the test that discards them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from barejax.backends.c import expressions as c
from barejax.backends.c.expressions import Expression, binary, call, cast, choose, integer, negate, unsigned, wrapped
from barejax.backends.c.ir import Value, bits, unsupported
from barejax.backends.c.ranges import Ranges, whole, within


@dataclass(frozen=True)
class Operation:
    value: Value
    operands: list[Expression]
    ranges: Ranges

    @property
    def type(self) -> str:
        return self.value.type

    @property
    def source(self) -> str:
        return self.value.operands[0].type

    @property
    def width(self) -> int:
        return c.arithmetic_bits(self.source)

    def is_natural(self, *indices: int) -> bool:
        return all(self.ranges.is_natural(self.value.operands[index]) for index in indices)

    def signed(self, index: int) -> Expression:
        operand = self.operands[index]
        return c.unary("-", cast("int32_t", operand)) if self.source == "i1" else operand

    def unsigned(self, index: int) -> Expression:
        return unsigned(self.operands[index], self.source)

    def pair(self, symbol: str) -> Expression:
        """Both operands in signed arithmetic at the operation's width."""
        left, right = (self.signed(index) for index in (0, 1))
        return binary(left if right.c_type == "int64_t" else c.widened(left, self.source), symbol, right)


_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "sdiv": "/",
    "udiv": "/",
    "srem": "%",
    "urem": "%",
    "fadd": "+",
    "fsub": "-",
    "fmul": "*",
    "fdiv": "/",
    "and": "&",
    "or": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_LOGICAL = {"and": "&&", "mul": "&&", "or": "||", "xor": "!=", "add": "!=", "sub": "!="}
_UNORDERED = {"ult": "ge", "ule": "gt", "ugt": "le", "uge": "lt"}  # each is the negation of an ordered comparison
_FLOAT_HELPERS = {
    **{name: name for name in ("fabs", "copysign", "sqrt", "floor", "ceil", "trunc", "round")},
    **{name: name for name in ("minimum", "maximum", "minnum", "maxnum")},
    **dict.fromkeys(("rint", "nearbyint", "roundeven"), "rint"),
}


def _logical(op: Operation) -> Expression:
    left, right = op.operands
    symbol = _LOGICAL[op.value.opcode]
    return negate(left) if symbol == "!=" and right.literal == 1 else binary(left, symbol, right)


def _arithmetic(op: Operation) -> Expression:
    if op.type == "i1":
        return _logical(op)
    symbol, (left, right) = _SYMBOLS[op.value.opcode], op.operands
    if symbol == "+" and right.literal and whole(op.type)[0] < right.literal < 0:
        symbol, right = "-", integer(-right.literal)
    if not op.ranges.cannot_wrap(op.value):
        return wrapped(binary(c.low_bits(left, op.type), symbol, c.low_bits(right, op.type)), op.type)
    if symbol == "-" and left.literal == 0:
        return c.unary("-", c.widened(right, op.type))
    return Operation(op.value, [left, right], op.ranges).pair(symbol)


def _bitwise(op: Operation) -> Expression:
    if op.type == "i1":
        return _logical(op)
    left, right = op.operands
    if op.value.opcode == "xor" and right.literal == -1:
        return c.unary("~", left)
    return binary(left, _SYMBOLS[op.value.opcode], right)


def _division(op: Operation) -> Expression:
    symbol = _SYMBOLS[op.value.opcode]
    if op.value.opcode[0] == "s" or op.is_natural(0, 1):
        return op.pair(symbol)
    return wrapped(binary(op.unsigned(0), symbol, op.unsigned(1)), op.type)


def _shift(op: Operation) -> Expression:
    opcode, (left, amount) = op.value.opcode, op.operands
    if not within(op.ranges[op.value.operands[1]], (0, op.width - 1)):
        amount = binary(amount, "&", integer(op.width - 1))
    if opcode == "shl":
        if amount.literal is not None and amount.literal < 16 and op.ranges.cannot_wrap(op.value):
            return binary(c.widened(left, op.type), "*", integer(1 << amount.literal))
        return wrapped(binary(c.low_bits(left, op.type), "<<", amount), op.type)
    if opcode == "ashr" or op.is_natural(0):
        return binary(c.widened(left, op.type), ">>", amount)
    return wrapped(binary(op.unsigned(0), ">>", amount), op.type)


def _integer_comparison(op: Operation) -> Expression:
    if op.source == "ptr":
        raise unsupported("a comparison of pointers", op.value.location)
    predicate = op.value.name
    symbol = _SYMBOLS[predicate[-2:]]
    if predicate[0] == "u" and (op.source == "i1" or not op.is_natural(0, 1)):
        return binary(op.unsigned(0), symbol, op.unsigned(1))
    left, right = (op.signed(0), op.signed(1)) if predicate[0] == "s" else op.operands
    return binary(left, symbol, right)


def _float_comparison(op: Operation) -> Expression:
    predicate, (left, right) = op.value.name, op.operands
    if predicate in ("ord", "uno"):
        tests = [
            _float_helper("isnan", op.source, x, result="bool")
            for x, v in zip(op.operands, op.value.operands)
            if not v.is_constant
        ]
        either = tests[0] if len(tests) == 1 else binary(tests[0], "||", tests[1])
        return either if predicate == "uno" else negate(either)
    if predicate in ("one", "ueq"):
        differs = _float_helper("differs", op.source, left, right, result="bool")
        return differs if predicate == "one" else negate(differs)
    if predicate in _UNORDERED:
        return negate(binary(left, _SYMBOLS[_UNORDERED[predicate]], right))
    return binary(left, _SYMBOLS[predicate[1:]], right)


def _select(op: Operation) -> Expression:
    condition, yes, no = op.operands
    if op.type == "i1" and no.literal == 0:
        return binary(condition, "&&", yes)
    if op.type == "i1" and yes.literal == 1:
        return binary(condition, "||", no)
    return choose(condition, yes, no)


def _truncate(op: Operation) -> Expression:
    if op.source in ("float", "double"):  # the intrinsic of the same name
        return _float_function(op)
    return wrapped(op.operands[0], op.type)


def _zero_extend(op: Operation) -> Expression:
    operand = op.operands[0]
    if op.source != "i1" and op.is_natural(0):
        return operand
    if op.source in ("i8", "i16"):
        return cast(f"u{c.c_type(op.source)}", operand)
    return cast(c.c_type(op.type), operand if op.source == "i1" else op.unsigned(0))


def _float_helper(name: str, type_: str, *operands: Expression, result: str = "") -> Expression:
    return call(f"bj_{name}_f{bits(type_)}", result or type_, *operands)


def _float_function(op: Operation) -> Expression:
    return _float_helper(_FLOAT_HELPERS[op.value.opcode], op.type, *op.operands)


def _float_to_integer(op: Operation) -> Expression:
    """Saturates, as the `.sat` intrinsics must."""
    kind, width = "i" if op.value.opcode.startswith("fptosi") else "u", c.arithmetic_bits(op.type)
    result = _float_helper(f"to_{kind}{width}", op.source, op.operands[0], result=f"{'u' * (kind == 'u')}int{width}_t")
    if op.value.opcode.endswith(".sat") and bits(op.type) < width:
        low, high = whole(op.type)
        if kind == "i":
            return _clamp(result, low, high, width)
        result = call(f"bj_min_u{width}", result.c_type, result, c.unsigned_integer(high - low, width))
    return wrapped(result, op.type)


def _clamp(operand: Expression, low: int, high: int, width: int) -> Expression:
    return call(f"bj_clamp_i{width}", f"int{width}_t", operand, integer(low), integer(high))


def _extreme(op: Operation) -> Expression:
    name = op.value.opcode[1:]
    if op.value.opcode[0] == "s" or op.is_natural(0, 1):
        return call(f"bj_{name}_i{op.width}", f"int{op.width}_t", *op.operands)
    return _bit_helper(op, name, op.unsigned(0), op.unsigned(1))


def _bit_helper(op: Operation, name: str, *operands: Expression) -> Expression:
    return wrapped(call(f"bj_{name}_u{op.width}", f"uint{op.width}_t", *operands), op.type)


def _sized_bit_helper(op: Operation) -> Expression:
    """For helpers that take the operands as unsigned, and then their width."""
    count = 1 if op.value.opcode in ("ctlz", "cttz") else len(op.operands)
    return _bit_helper(op, op.value.opcode, *map(op.unsigned, range(count)), integer(bits(op.type)))


def _checked(op: Operation) -> Expression:
    """Saturating arithmetic, and the tests for overflow."""
    operation, kind = op.value.opcode.split(".")
    limits, name = whole(op.source), f"bj_{operation[1:]}_{kind}"
    if operation[0] == "s":
        type_ = f"int{op.width}_t" if kind == "sat" else "bool"
        return call(f"{name}_i{op.width}", type_, *op.operands, *map(integer, limits))
    arguments = op.unsigned(0), op.unsigned(1), c.unsigned_integer(limits[1] - limits[0], op.width)
    result = call(f"{name}_u{op.width}", f"uint{op.width}_t" if kind == "sat" else "bool", *arguments)
    return wrapped(result, op.type) if kind == "sat" else result


def _three_way(op: Operation) -> Expression:
    kind, read = ("i", op.signed) if op.value.opcode == "scmp" else ("u", op.unsigned)
    return call(f"bj_compare_{kind}{op.width}", "int32_t", read(0), read(1))


_RULES: dict[str, Callable[[Operation], Expression]] = {
    **dict.fromkeys(_FLOAT_HELPERS, _float_function),
    **dict.fromkeys(("add", "sub", "mul"), _arithmetic),
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), _division),
    **dict.fromkeys(("shl", "lshr", "ashr"), _shift),
    **dict.fromkeys(("smin", "smax", "umin", "umax"), _extreme),
    **dict.fromkeys(("ctlz", "cttz", "fshl", "fshr", "bswap", "bitreverse"), _sized_bit_helper),
    **dict.fromkeys(("sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"), _checked),
    **dict.fromkeys((f"{s}{name}.overflows" for s in "su" for name in ("add", "sub", "mul")), _checked),
    **dict.fromkeys(("scmp", "ucmp"), _three_way),
    **dict.fromkeys(("fptosi", "fptoui", "fptosi.sat", "fptoui.sat"), _float_to_integer),
    **dict.fromkeys(("fpext", "fptrunc"), lambda op: cast(op.type, op.operands[0])),
    **dict.fromkeys(
        ("fadd", "fsub", "fmul", "fdiv"), lambda op: binary(op.operands[0], _SYMBOLS[op.value.opcode], op.operands[1])
    ),
    "icmp": _integer_comparison,
    "fcmp": _float_comparison,
    "select": _select,
    "trunc": _truncate,
    "zext": _zero_extend,
    "sext": lambda op: op.signed(0),
    "sitofp": lambda op: cast(op.type, op.signed(0)),
    "uitofp": lambda op: cast(op.type, op.operands[0] if op.is_natural(0) else op.unsigned(0)),
    "bitcast": lambda op: c.reinterpreted(op.operands[0], op.source, op.type),
    "abs": lambda op: wrapped(call(f"bj_abs_i{op.width}", f"uint{op.width}_t", op.operands[0]), op.type),
    "ctpop": lambda op: _bit_helper(op, "ctpop", op.unsigned(0)),
    **dict.fromkeys(("expect", "guarded"), lambda op: op.operands[0]),
    "fneg": lambda op: c.unary("-", op.operands[0]),
    "fmuladd": lambda op: binary(binary(op.operands[0], "*", op.operands[1]), "+", op.operands[2]),
    "is.fpclass": lambda op: _float_helper("is_class", op.source, *op.operands, result="bool"),
}


def translate(value: Value, operands: list[Expression], ranges: Ranges) -> Expression:
    if value.opcode not in _RULES:
        raise unsupported(f"the LLVM operation '{value.opcode}'", value.location)
    return _RULES[value.opcode](Operation(value, operands, ranges))
