"""Gives the stand-ins Python's operators, NumPy's protocols, and the methods of arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

import jax
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, functions, indexing, operators, table, values, wide
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.dispatch import Function
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import Numeric, StandIn, Value

PLACEHOLDER = "<a run-time value>"
_LIKE_FUNCTIONS = """
all any argmax argmin argpartition argsort choose clip conjugate cumprod cumsum diagonal dot max mean
min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""


def _as_python(thing: StandIn, *index: object) -> Numeric:
    value = arrays.read(thing.ravel()[index[0]] if len(index) == 1 else thing[index] if index else thing.reshape(()))
    kind = values.constant(value.kind.dtype.type(1).item()).kind
    return operators.presented(values.converted(value, kind))


def _in_place(function: Function) -> Function:
    return lambda a, *arguments, **options: indexing.assign(a, ..., function(a, *arguments, **options))


def _shaped(function: Function) -> Function:
    """Methods take a shape spread out, too."""
    return lambda a, *sizes, **options: function(a, *([sizes] if len(sizes) > 1 else sizes), **options)


METHODS: dict[str, Function] = {
    **{name: functools.partial(table.call, getattr(np, name)) for name in _LIKE_FUNCTIONS.split()},
    "conj": np.conjugate,
    "astype": lambda a, dtype, copy=True: building.array(a, dtype, copy=copy),
    "copy": lambda a, order="C": building.array(a, order=order),
    "flatten": lambda a, order="C": np.ravel(a, order).copy(),
    "reshape": _shaped(np.reshape),
    "transpose": _shaped(np.transpose),
    "view": functions.reinterpreted,
    "item": _as_python,
    "tolist": lambda a: [row.tolist() for row in a] if a.shape else a.item(),
    "fill": lambda a, value: indexing.assign(a, ..., value),
    "sort": _in_place(np.sort),
    "partition": _in_place(np.partition),
    "is_integer": lambda a: operators.truth(np.floor(a) == a),
}
CHANGING = {"fill", "sort", "partition", "put"}


def _counting_bits(count: Callable[[jax.Array], jax.Array]) -> Function:
    def method(number: Value) -> Value:
        size = abs(values.converted(number.read(), values.INT))
        values.check_exact(size.span)
        raw = values.cast(size, values.U32 if size.span.fits(values.U32) else values.U64)
        found = wide.compute(lambda bits: count(bits).astype(np.int32), raw)
        return values.make(found, values.INT, Span(0, int(size.span.high).bit_length()))

    return method


METHODS["bit_count"] = _counting_bits(lax.population_count)
METHODS["bit_length"] = _counting_bits(lambda bits: 8 * bits.dtype.itemsize - lax.clz(bits))


def _dtype(thing: StandIn) -> np.dtype:
    thing = thing.items if isinstance(thing, Selection) else thing
    return (thing.content() if isinstance(thing, Array) else thing.read()).kind.dtype


PROPERTIES: dict[str, Function] = {
    "dtype": _dtype,
    "ndim": lambda a: len(a.shape),
    "size": lambda a: math.prod(a.shape),
    "itemsize": lambda a: a.dtype.itemsize,
    "nbytes": lambda a: a.size * a.itemsize,
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": functions.OWN["real"],
    "imag": functions.OWN["imag"],
    "flat": np.ravel,
    "at": lambda a: _At(arrays.for_jax(a).at),
}


class _At:
    """JAX's `x.at`, which code that is written for JAX uses on its arguments."""

    def __init__(self, helper: Any) -> None:
        self._helper = helper

    def __getitem__(self, index: object) -> object:
        return self._helper[arrays.for_jax(index)]


def _rows(thing: StandIn) -> Iterator[StandIn]:
    return (thing[at] for at in range(len(thing)))


def _length(thing: StandIn) -> int:
    if not thing.shape:
        raise TypeError("a number has no len()")
    return thing.read().shape[0] if isinstance(thing, Selection) else thing.shape[0]


def _array_ufunc(_: object, ufunc: np.ufunc, method: str, *things: object, **options: Any) -> object:
    if any(isinstance(out, np.ndarray) for out in options.get("out", ())):
        raise NotKnown("a NumPy array is changed in place by a run-time value, in code that was not converted")
    return table.call(ufunc if method == "__call__" else getattr(ufunc, method), *things, **options)


class NotKnown(TypeError):
    """Code that was not converted needs a run-time value when compiling."""


def _not_known(use: str) -> Function:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotKnown(f"a value that is known only at run time is used as {use}")

    return refuse


def _missing(thing: StandIn, name: str) -> NoReturn:
    if not name.startswith("_") and any(hasattr(kind, name) for kind in (np.ndarray, int, float)):
        raise session.refusal(f".{name} cannot be compiled for a run-time value\n  try: the methods in docs/numpy.md")
    raise AttributeError(f"an array or number has no attribute {name!r}")


def _method(function: Function) -> Function:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


_SPECIAL: dict[str, Function] = {
    **{name: functools.partial(operators.binary, name) for name in operators.ARITHMETIC | operators.COMPARISONS},
    **{f"r{name}": lambda a, b, name=name: operators.binary(name, b, a) for name in operators.ARITHMETIC},
    **{f"i{name}": functools.partial(operators.in_place, name) for name in operators.ARITHMETIC},
    **{name: functools.partial(operators.elementwise, f, is_operator=True) for name, f in operators.UNARY.items()},
    "divmod": lambda a, b: (a // b, a % b),
    "rdivmod": lambda b, a: (a // b, a % b),
    "getitem": indexing.get,
    "setitem": indexing.assign,
    "len": _length,
    "iter": _rows,
    "copy": lambda a: replace(a) if isinstance(a, Value) else a.copy(),
    "deepcopy": lambda a, memo: a.copy() if isinstance(a, Array | Selection) else a,
    "repr": lambda a: PLACEHOLDER,
    "format": lambda a, specification: repr(a),
    "getattr": _missing,
    "jax_array": lambda a: values.for_jax(a.read()),
    "array_ufunc": _array_ufunc,
    "array_function": lambda _, function, types, arguments, options: table.call(function, *arguments, **options),
    "array": _not_known("a NumPy array"),
    "bool": _not_known("a bool"),
    "hash": _not_known("a key"),
    **dict.fromkeys(("int", "index", "float", "complex"), _not_known("a Python number")),
}

for _name, _function in {**METHODS, **{f"__{name}__": function for name, function in _SPECIAL.items()}}.items():
    setattr(StandIn, _name, _method(_function))
for _name, _function in PROPERTIES.items():
    setattr(StandIn, _name, property(_function))
