"""Operations on complex arrays, spelt with their parts. Only `complex`, `real`, `imag` and a plain `fft` are left."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.transforms.fixed_point.recursion import MOVES
from barejax.transforms.inliner import Node, Replacement

_LINEAR = {*MOVES, "add", "add_any", "sub", "neg", "select_n", "reduce_sum", "cumsum", "scatter-add"}


def _joined(real: Array, imag: Array) -> Array:
    return lax.complex(*jnp.broadcast_arrays(real, imag))


def _by_parts(node: Node, *operands: Array) -> list[Array]:
    def of(part: Callable[[Array], Array]) -> list[Array]:
        parts = [part(x) if jnp.iscomplexobj(x) else x for x in operands]
        if node.name.startswith("scatter"):
            keys = ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")
            scatter = lax.scatter if node.name == "scatter" else lax.scatter_add
            return [scatter(parts[0], parts[1], parts[2], **{key: node.params[key] for key in keys})]
        return node.apply(*parts, **({"fill_value": 0} if node.name == "gather" else {}))

    return list(map(_joined, of(jnp.real), of(jnp.imag)))


def _product(times: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    if not jnp.iscomplexobj(a):
        return _joined(times(a, b.real), times(a, b.imag))
    if not jnp.iscomplexobj(b):
        return _joined(times(a.real, b), times(a.imag, b))
    return _joined(times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real))


def _is_real(node: Node, index: int) -> bool:
    """Whether this operand is a real array that was promoted."""
    value = node.inputs[index]
    if value.is_constant:
        return not value.evaluate().imag.any()
    parts = value.producer.inputs if value.producer and value.producer.name == "complex" else None
    return bool(parts and parts[1].is_constant and not parts[1].evaluate().any())


def _bilinear(node: Node, a: Array, b: Array) -> Array:
    changed = {"preferred_element_type": None} if "preferred_element_type" in node.params else {}
    a, b = (a.real, b) if _is_real(node, 0) and jnp.iscomplexobj(b) else (a, b.real if _is_real(node, 1) else b)
    return _product(lambda x, y: node.apply(x, y, **changed)[0], a, b)


def _squared_size(z: Array) -> Array:
    return z.real * z.real + z.imag * z.imag


def _quotient(node: Node, a: Array, b: Array) -> Array:
    top, bottom = (a, b.real) if _is_real(node, 1) else (a * b.conj(), _squared_size(b))
    return _joined(top.real / bottom, top.imag / bottom)


def _converted(node: Node, x: Array) -> Array:
    dtype = node.outputs[0].dtype
    if not jnp.issubdtype(dtype, jnp.complexfloating):
        return x != 0 if dtype == np.bool_ else x.real.astype(dtype)
    return _joined(*(part.astype(jnp.finfo(dtype).dtype) for part in (jnp.real(x), jnp.imag(x))))


def _polar(size: Array, angle: Array) -> Array:
    return _joined(size * jnp.cos(angle), size * jnp.sin(angle))


def _fourier(node: Node) -> Callable[[Array], Array] | None:
    kind, (*others, size) = node.params["fft_type"].name, node.params["fft_lengths"]
    axes = range(-len(others) - 1, -1)

    def across(x: Array) -> Array:
        for axis in axes:
            x = (jnp.fft.ifft if kind.startswith("I") else jnp.fft.fft)(x, axis=axis)
        return x

    def along(x: Array) -> Array:
        return lax.fft(x, node.params["fft_type"], (size,))

    if others:
        return lambda x: along(across(x)) if kind == "IRFFT" else across(along(x))
    if kind == "RFFT" and size % 2:
        return lambda x: jnp.fft.fft(x)[..., : size // 2 + 1]
    if kind == "IRFFT" and size % 2:
        return lambda x: jnp.fft.ifft(jnp.concatenate([x, x[..., :0:-1].conj()], -1)).real
    return None


_OF_VALUES: dict[str, Callable[..., Array]] = {
    "abs": lambda z: lax.sqrt(_squared_size(z)),
    "conj": lambda z: _joined(jnp.real(z), -jnp.imag(z)),
    "eq": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "exp": lambda z: _polar(jnp.exp(z.real), z.imag),
    "log": lambda z: _joined(jnp.log(_squared_size(z)) / 2, jnp.arctan2(z.imag, z.real)),
    "ne": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "sqrt": lambda z: _polar(lax.sqrt(abs(z)), jnp.arctan2(z.imag, z.real) / 2),
}
_OF_NODES: dict[str, Replacement] = {
    **dict.fromkeys(_LINEAR, _by_parts),
    **dict.fromkeys(("mul", "dot_general", "conv_general_dilated"), _bilinear),
    "convert_element_type": _converted,
    "div": _quotient,
}


def find_rewrite(node: Node) -> Replacement | None:
    if node.name == "fft":
        return _fourier(node)
    return functools.partial(_OF_NODES[node.name], node) if node.name in _OF_NODES else _OF_VALUES.get(node.name)
