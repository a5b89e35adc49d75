"""How MLIR spells the graph's types, constants, indices and elementwise operations."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from barejax.errors import CompileError
from barejax.graph.ir import Value
from barejax.support import affine, dtypes
from barejax.support.affine import Affine, Derived, Index, Symbol

_MATH = {
    **{name: name for name in ("atan2", "cbrt", "ceil", "erf", "floor", "log", "rsqrt", "sqrt", "tan", "tanh")},
    "cosine": "cos",
    "sine": "sin",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "power": "powf",
    "abs": "absf",
    "round_nearest_afz": "round",
    "round_nearest_even": "roundeven",
}
_ON_FLOATS = {"add": "addf", "subtract": "subf", "multiply": "mulf", "divide": "divf", "remainder": "remf"}
_ON_FLOATS |= {"negate": "negf", "maximum": "maximumf", "minimum": "minimumf"}
_ON_BITS = {"add": "addi", "subtract": "subi", "multiply": "muli", "and": "andi", "or": "ori", "xor": "xori"}
_ON_BITS |= {"shift_left": "shli", "shift_right_logical": "shrui", "shift_right_arithmetic": "shrsi"}
_BY_SIGN = {"divide": "div", "remainder": "rem", "maximum": "max", "minimum": "min"}

# By the graph's name, and the kind of the operands: "f", "i", "u", or "" for integers of either sign.
OPERATIONS = {
    **{(ours, "f"): f"math.{name}" for ours, name in _MATH.items()},
    **{(ours, "f"): f"arith.{name}" for ours, name in _ON_FLOATS.items()},
    **{(ours, ""): f"arith.{name}" for ours, name in _ON_BITS.items()},
    **{(ours, kind): f"arith.{name}{sign}i" for ours, name in _BY_SIGN.items() for kind, sign in ("is", "uu")},
    ("abs", "i"): "math.absi",
    ("popcnt", ""): "math.ctpop",
    ("count_leading_zeros", ""): "math.ctlz",
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC: dict[type, Callable[[Index, Index], Index]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Div: lambda a, b: -(-a // b),
}


def element_type(dtype: np.dtype) -> str:
    return "bf16" if dtype == dtypes.BF16 else f"{'f' if dtypes.is_float(dtype) else 'i'}{dtypes.bits(dtype)}"


def tensor_type(dtype: np.dtype, shape: Sequence[Index]) -> str:
    if not affine.is_static(shape):
        raise CompileError("the stage 'linalg' needs static shapes\n  try: variants= in place of bounds=")
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element_type(dtype)}>"


def type_of(value: Value) -> str:
    return tensor_type(value.dtype, value.shape)


def number(value: np.generic) -> str:
    if value.dtype == dtypes.BOOL:
        return str(bool(value)).lower()
    if not dtypes.is_float(value.dtype):
        return str(np.asarray(value).view(dtypes.signed(value.dtype)))
    is_finite = np.isfinite(float(value))  # type: ignore[arg-type]
    bits = int(np.asarray(value).view(dtypes.unsigned(value.dtype)))
    return np.format_float_scientific(float(value), trim="0") if is_finite else f"0x{bits:X}"  # type: ignore[arg-type]


def elements(value: Value) -> str:
    assert value.constant is not None
    if value.uniform is not None or not value.constant.size:
        return f"dense<{number(value.uniform) if value.constant.size else ''}>"
    if value.dtype == dtypes.BOOL:
        return f"dense<{str(value.constant.tolist()).lower()}>"
    return f'dense<"0x{value.constant.tobytes().hex()}">'


def is_affine(index: Index) -> bool:
    return not isinstance(index, Affine) or all(
        not isinstance(atom, Derived)
        or (atom.kind == "quotient" and isinstance(atom.operands[1], int) and is_affine(atom.operands[0]))
        for atom in index.terms
    )


def expression(index: Index, names: Mapping[Symbol, str]) -> str:
    if not isinstance(index, Affine):
        return str(index)
    terms = []
    for atom, factor in index.terms.items():
        if isinstance(atom, Derived):
            text = f"(({expression(atom.operands[0], names)}) floordiv {atom.operands[1]})"
        else:
            assert isinstance(atom, Symbol)
            text = names[atom]
        terms.append(text if factor == 1 else f"{text} * {factor}")
    return " + ".join(terms + [str(index.constant)] * bool(index.constant))


def affine_map(rank: int, results: Sequence[str]) -> str:
    return f"affine_map<({', '.join(f'd{i}' for i in range(rank))}) -> ({', '.join(results)})>"


class AffineMap:
    """Read from its text."""

    def __init__(self, text: str) -> None:
        inputs, _, results = text.partition("->")
        self.inputs = re.findall(r"\b[ds]\d+", inputs)
        python = results.strip().removesuffix(">").replace("floordiv", "//").replace("ceildiv", "/").replace("mod", "%")
        tree = ast.parse(f"[{python[1:-1]}]", mode="eval").body
        assert isinstance(tree, ast.List)
        self._results = tree.elts
        # For each result, which input it is, if it is one as it stands.
        self.plain = [self.inputs.index(x.id) if isinstance(x, ast.Name) else None for x in self._results]

    def __call__(self, values: Sequence[Index]) -> tuple[Index, ...]:
        def visit(node: ast.expr) -> Index:
            match node:
                case ast.Name(name):
                    return values[self.inputs.index(name)]
                case ast.UnaryOp(ast.USub(), operand):
                    return -visit(operand)
                case ast.BinOp(left, operation, right):
                    return _ARITHMETIC[type(operation)](visit(left), visit(right))
            return ast.literal_eval(node)

        return tuple(map(visit, self._results))
