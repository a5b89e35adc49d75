"""Catalyst's callbacks. A device has no Python to call, so a pure function is compiled with the rest."""

from typing import Any

import jax
import jax.numpy as jnp
from catalyst.api_extensions.callbacks import CallbackWithCustomGrad
from catalyst.utils.types import convert_pytype_to_shaped_array

from barejax import locations
from barejax.errors import BarejaxError, CompileError, summary
from barejax.frontends import python as autograph

_NEEDS_PYTHON = "a Catalyst callback or print needs Python, which the device does not have"
_ADVICE = "\n  try: return the value, or call C with barejax.c_function"


def call_back(
    callback: Any, *arguments: object, device: object, custom_grad: CallbackWithCustomGrad | None, **options: object
) -> object:
    if device is not None:  # catalyst.accelerate, whose function is JAX
        return callback(*arguments, **options)
    kinds, structure = jax.tree.flatten(jax.tree.map(convert_pytype_to_shaped_array, callback.getResultTypes()))
    if not kinds:  # it is called for what it does
        raise CompileError(_NEEDS_PYTHON + _ADVICE, locations.here())

    def compiled(*values: object) -> object:
        try:
            results = jax.tree.leaves(autograph.convert(callback.func)(*values, **options))
        except Exception as error:
            cause = str(error).partition("\n")[0] if isinstance(error, BarejaxError) else summary(error)
            raise CompileError(
                f"{_NEEDS_PYTHON}, and its function cannot be compiled ({cause}){_ADVICE}", locations.here()
            ) from error
        if (shapes := list(map(jnp.shape, results))) != (declared := [kind.shape for kind in kinds]):
            raise CompileError(
                f"a pure_callback returns the shapes {shapes}, and declares {declared}", locations.here()
            )
        return jax.tree.unflatten(
            structure, [jnp.asarray(x, jax.dtypes.canonicalize_dtype(kind.dtype)) for x, kind in zip(results, kinds)]
        )

    if custom_grad is None:
        return compiled(*arguments)

    leaves, tree = jax.tree.flatten(jax.tree.map(jax.typeof, arguments))

    def backward(residuals: object, cotangents: object) -> tuple[object, ...]:
        pulled = jax.tree.leaves(custom_grad._bwd(residuals, cotangents))
        return jax.tree.unflatten(
            tree, [jnp.reshape(x, like.shape).astype(like.dtype) for x, like in zip(pulled, leaves, strict=True)]
        )

    def forward(*values: object) -> tuple[object, object]:
        results, residuals = custom_grad._fwd(*values, **options)
        return jax.tree.unflatten(structure, jax.tree.leaves(results)), residuals

    function = jax.custom_vjp(compiled)
    function.defvjp(forward, backward)
    return function(*arguments)
