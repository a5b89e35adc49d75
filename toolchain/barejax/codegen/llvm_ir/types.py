"""MLIR's types and constants as LLVM spells them."""

import functools
import re
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from barejax.errors import CompileError

# Indices are int32 until they reach an address, so LLVM narrows a 64-bit `index` at no cost.
_SCALARS = {"f32": ("float", 32), "f64": ("double", 64), "index": ("i64", 64), "!llvm.ptr": ("ptr", 0)}


class Untranslatable(CompileError):
    """A user's pass left something that only upstream's own lowering knows."""


class Type(NamedTuple):
    text: str  # a memref is a bare pointer
    element: str
    bits: int  # of the element
    shape: tuple[int, ...] = ()

    @property
    def suffix(self) -> str:
        """As in the name of an overloaded intrinsic."""
        element = f"f{self.bits}" if self.element in ("float", "double") else self.element
        return f"v{self.shape[0]}{element}" if self.shape else element


class Value(NamedTuple):
    name: str
    type: Type

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}"


VOID = Type("void", "void", 0)


@functools.cache
def parse_type(text: str) -> Type:
    if text in _SCALARS or re.fullmatch(r"i\d+", text):
        name, bits = _SCALARS.get(text) or (text, int(text[1:]))
        return Type(name, name, bits)
    shaped = re.fullmatch(r"(memref)<((?:\d+x)*)(\w+)>", text) or re.fullmatch(r"(vector)<(\d+x)(\w+)>", text)
    if not shaped:
        raise Untranslatable(f"the type {text}")
    element, shape = parse_type(shaped[3]), tuple(map(int, shaped[2].split("x")[:-1]))
    return Type("ptr" if shaped[1] == "memref" else f"<{shape[0]} x {element.text}>", element.text, element.bits, shape)


def _numbers(array: np.ndarray) -> list[str]:
    """LLVM writes every float as the bits of a double. A conversion in hardware would quieten a NaN."""
    if array.dtype.kind != "f":
        return [str(number).lower() for number in array.tolist()]
    with np.errstate(invalid="ignore"):
        bits = array.astype(np.float64).view(np.uint64)
    if array.dtype == np.float32:
        own = array.view(np.uint32).astype(np.uint64)
        bits = np.where(np.isnan(array), own >> 31 << 63 | 0x7FF << 52 | (own & 0x7FFFFF) << 29, bits)
    return [f"0x{number:016X}" for number in bits.tolist()]


def _elements(attribute: ir.Attribute, type_: Type, count: int) -> np.ndarray:
    dense = ir.DenseElementsAttr(attribute)
    if type_.bits == 1:
        return np.broadcast_to([word == "true" for word in re.findall("true|false", str(dense))], count)
    array = np.asarray(dense)
    return np.full(count, array.flat[0]) if dense.is_splat else array.reshape(-1)


def constant(attribute: ir.Attribute, type_: Type) -> str:
    if type_.shape:
        numbers = _numbers(_elements(attribute, type_, type_.shape[0]))
        return "<" + ", ".join(f"{type_.element} {number}" for number in numbers) + ">"
    if type_.element not in ("float", "double"):
        return str(attribute).partition(" ")[0]
    number = np.array([ir.FloatAttr(attribute).value], f"f{type_.bits // 8}")
    if np.isnan(number[0]):
        number = np.array([int(str(attribute).partition(" ")[0], 16)], f"u{type_.bits // 8}").view(number.dtype)
    return _numbers(number)[0]


def table(attribute: ir.Attribute, type_: Type) -> str:
    """An array's type and contents."""
    array = _elements(attribute, type_, int(np.prod(type_.shape)))
    if type_.bits == 8:  # LLVM parses a string far faster than a list
        contents = 'c"\\' + array.tobytes().hex("\\") + '"'
    else:
        contents = f"[{type_.element} " + f", {type_.element} ".join(_numbers(array)) + "]"
    return f"[{array.size} x {type_.element}] {contents}"
