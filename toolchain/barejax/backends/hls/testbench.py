"""NAME_tb.c: calls the top function on JAX's vectors and checks what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from barejax.backends.c.arrays import Array, braced
from barejax.backends.c.expressions import float_literal
from barejax.backends.hls.ports import Ports
from barejax.backends.hls.templates import fill
from barejax.support.signature import Leaf

if TYPE_CHECKING:
    from barejax.backends.hls.vectors import Vectors

# Times the largest finite value of the output. Sums may be in another order than XLA's.
_TOLERANCES = {
    "bfloat16": 4e-2,
    "float16": 1e-2,
    "float32": 1e-3,
    "complex64": 1e-3,
    "float64": 1e-9,
    "complex128": 1e-9,
}
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7}


def _literal(number: np.floating) -> str:
    if np.isfinite(number):
        return float_literal(number)
    return "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"


def _rows(name: str, array: Array, rows: Sequence[np.ndarray]) -> str:
    filled = [replace(array, data=row.tobytes()) for row in rows]
    texts = [braced(map(_literal, x.values)) if array.type in ("float", "double") else x.initialiser() for x in filled]
    return f"static const {array.c_type} {name}[BJ_CALLS][{max(array.length, 1)}] = {{{', '.join(texts)}}};"


def _check(leaf: Leaf, array: Array, rows: Sequence[np.ndarray]) -> str:
    got, expected = f"got_{leaf.name}[i]", f"expected_{leaf.name}[call][i]"
    place = f'call, "{leaf.name}", i'
    if leaf.dtype.name not in _TOLERANCES:
        check = f"bj_count({got} == {expected}, {place}, (double){got}, (double){expected})"
    else:
        if leaf.dtype.name in _MANTISSA_BITS:
            got, expected = (f"bj_short_float({x}, {_MANTISSA_BITS[leaf.dtype.name]})" for x in (got, expected))
        sizes = np.abs(np.stack(rows).astype(complex))
        tolerance = _TOLERANCES[leaf.dtype.name] * sizes[np.isfinite(sizes)].max(initial=0)
        check = f"bj_compare({place}, {got}, {expected}, {tolerance:.2e})"
    return f"        for (int i = 0; i < {array.length}; i++) {{\n            {check};\n        }}"


def testbench(ports: Ports, vectors: Vectors, is_fixed_point: bool) -> str:
    signature, calls = ports.signature, vectors.calls
    inputs, outputs = (list(zip(*(getattr(call, side) for call in calls))) for side in ("inputs", "outputs"))
    tables = [_rows(f"input_{array.name}", array, rows) for array, rows in zip(ports.inputs, inputs)]
    tables += [_rows(f"expected_{a.name}", a, rows) for a, rows in zip(ports.outputs, outputs) if a.length]
    tables += [
        f"static const bool resets[BJ_CALLS] = {braced(str(c.reset).lower() for c in calls)};" for _ in ports.reset
    ]
    arguments = [str(dimension.bound) for dimension in signature.dimensions]
    arguments += [f"input_{array.name}[call]" for array in ports.inputs]
    arguments += [f"got_{array.name}" for array in ports.outputs] + ["resets[call]"] * len(ports.reset)
    source = "the fixed-point function, to the bit" if is_fixed_point else "the function"
    return fill(
        "testbench.c",
        name=signature.name,
        origin=f"The expected values are those that JAX computes for {source}.",
        calls=len(calls),
        proves_nothing=int(vectors.prove_nothing),
        vectors="\n".join(tables),
        outputs="\n".join(f"        static {replace(a, name=f'got_{a.name}').declarator};" for a in ports.outputs),
        arguments=", ".join(arguments),
        checks="\n".join(
            _check(*fields) for fields in zip(signature.outputs, ports.outputs, outputs) if fields[1].length
        ),
    )
