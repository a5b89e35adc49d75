"""Which functions of NumPy and SciPy take run-time values, and what does their work."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import summary
from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, curves, dispatch, functions, operators, rotation, selections
from barejax.frontends.numpy.dispatch import Function
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import Numeric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Table = dict[str, Function]

_UFUNCS = """
absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count bitwise_or
bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad degrees divide equal exp exp2 expm1 fabs float_power floor
floor_divide fmax fmin fmod gcd greater greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift
less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor maximum minimum
multiply negative nextafter not_equal positive power rad2deg radians reciprocal remainder right_shift rint sign signbit
sin sinh sqrt square subtract tan tanh trunc"""
_VIEWS = """array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip fliplr flipud
hsplit matrix_transpose moveaxis ravel reshape rollaxis rot90 split squeeze swapaxes transpose unstack vsplit"""
_BY_BOUND: dict[dispatch.Bound | None, str] = {
    dispatch.moves: """
        amax amin append block column_stack concatenate delete diagflat dstack hstack insert max
        min nanmax nanmin repeat resize roll select stack take take_along_axis tile tril triu vstack fft.fftshift
        fft.ifftshift""",
    dispatch.counts: "argmax argmin count_nonzero digitize lexsort nanargmax nanargmin searchsorted",
    dispatch.sums: "cumsum dot inner kron matmul nancumsum nansum outer sum tensordot trace vdot vecdot",
    None: """
        all allclose angle any array_equal average corrcoef cov cross cumprod ediff1d einsum frexp geomspace gradient
        histogram i0 interp isclose iscomplex isin isneginf isposinf isreal linspace logspace mean median meshgrid modf
        nan_to_num nancumprod nanmean nanmedian nanpercentile nanprod nanquantile nanstd nanvar packbits pad percentile
        polyadd polyder polyfit polyint polymul polysub prod ptp quantile sinc sort_complex std trapezoid unpackbits
        unwrap vander var fft.fft fft.fft2 fft.fftn fft.hfft fft.ifft fft.ifft2 fft.ifftn fft.ihfft fft.irfft fft.irfft2
        fft.irfftn fft.rfft fft.rfft2 fft.rfftn linalg.cond linalg.det linalg.eig linalg.eigvals linalg.inv
        linalg.matrix_norm linalg.matrix_power linalg.matrix_rank linalg.multi_dot linalg.norm linalg.pinv linalg.qr
        linalg.slogdet linalg.solve linalg.svd linalg.svdvals linalg.vector_norm""",
}
_MAY_BE_SINGULAR = {"cholesky", "inv", "solve", "cho_factor", "solve_triangular"}
_WAYS_FORWARD = {
    "unique": "np.sort, and a mask of the items that differ from the one before",
    "arange": "np.arange(n) with a fixed n, scaled and shifted at run time",
    **dict.fromkeys(("zeros", "ones", "empty", "eye"), "the largest size, and a mask or a slice"),
}


def _sorting(function: Function) -> Function:
    return lambda a, axis=-1, kind=None, *, stable=None: function(a, axis)


def _lower_triangle(function: Function) -> Function:
    return lambda a, *more, **options: function(a, *more, **options, symmetrize_input=False)


def _lstsq(a: jax.Array | np.ndarray, b: jax.Array | np.ndarray, rcond: float | None = None) -> tuple[jax.Array, ...]:
    solution, residuals, rank, singular = jnp.linalg.lstsq(a, b, rcond)
    return solution, residuals.ravel() if a.shape[0] > a.shape[1] else residuals.ravel()[:0], rank, singular


_ADAPTED: dict[str, tuple[Function, dispatch.Bound | None]] = {
    "sort": (_sorting(jnp.sort), dispatch.moves),
    "argsort": (_sorting(jnp.argsort), dispatch.counts),
    # Sorted is one of the orders that these may give.
    "partition": (lambda a, kth, axis=-1: jnp.sort(a, axis), dispatch.moves),
    "argpartition": (lambda a, kth, axis=-1: jnp.argsort(a, axis), dispatch.counts),
    "choose": (lambda indices, choices: jnp.choose(indices, choices, mode="clip"), dispatch.moves),
    "convolve": (functions.sliding(jnp.convolve), dispatch.sums),
    "correlate": (functions.sliding(jnp.correlate), dispatch.sums),
    "unravel_index": (lambda flat, shape: jnp.unravel_index(flat, shape), None),
    "linalg.cholesky": (_lower_triangle(jnp.linalg.cholesky), None),
    "linalg.eigh": (_lower_triangle(jnp.linalg.eigh), None),
    "linalg.eigvalsh": (_lower_triangle(jnp.linalg.eigvalsh), None),
    "linalg.lstsq": (_lstsq, None),
}


def ufunc_call(ufunc: np.ufunc, function: Callable[..., jax.Array] | None = None) -> Function:
    def call(
        *things: object,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
    ) -> Numeric:
        (out,) = things[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
        things = things[: ufunc.nin] if dtype is None else tuple(building.array(x, dtype) for x in things[: ufunc.nin])
        result = operators.elementwise(ufunc, *things, function=function)
        if out is None:
            return result
        return operators.store(out, result.astype(out.dtype) if casting == "unsafe" else result, where)

    return call


def _numpy_table() -> Table:
    def pair(name: str) -> tuple[Function, Function]:
        return operator.attrgetter(name)(np), operator.attrgetter(name)(jnp)

    table = {name: ufunc_call(getattr(np, name)) for name in _UFUNCS.split()}
    table |= {name: functools.partial(dispatch.viewing, *pair(name)) for name in _VIEWS.split()}
    for bound, names in _BY_BOUND.items():
        table |= {name: functools.partial(dispatch.through_jax, *pair(name), bound) for name in names.split()}
    for name, (function, bound) in _ADAPTED.items():
        table[name] = functools.partial(dispatch.through_jax, pair(name)[0], function, bound)
    windows = np.lib.stride_tricks.sliding_window_view
    table["lib.stride_tricks.sliding_window_view"] = functools.partial(dispatch.viewing, windows, functions.windows)
    return table | functions.OWN


# SciPy's modules take long to import, so a table is made only once the user's code has imported its module.
MODULES = ("numpy", "scipy.fft", "scipy.linalg", "scipy.signal", "scipy.special", "scipy.ndimage", "scipy.integrate")


@functools.cache
def entries(module: str) -> dict[object, tuple[str, Function]]:
    """By the real function: its full name, and what takes its place."""
    if module == "numpy":
        table = _numpy_table()
    else:
        table = importlib.import_module("barejax.frontends.numpy.scientific").TABLES[module]()
    real = importlib.import_module(module)
    return {operator.attrgetter(name)(real): (f"{module}.{name}", function) for name, function in table.items()}


def _entry(function: object) -> tuple[str, Function] | None:
    tables: Iterator[dict[object, tuple[str, Function]]] = (
        entries(module) for module in MODULES if module in sys.modules
    )
    is_hashable = type(function).__hash__ is not None
    return next((table[function] for table in tables if function in table), None) if is_hashable else None


def _full_name(function: object) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    public = [part for part in module.split(".") if not part.startswith("_")]
    return ".".join([*public[:2], getattr(function, "__name__", type(function).__name__)])


def unsupported(function: object) -> session.Refusal:
    name = _full_name(function)
    way = _WAYS_FORWARD.get(
        name.rpartition(".")[2], "call it on constants only, or write it with the functions in docs/numpy.md"
    )
    return session.refusal(f"{name}() cannot be compiled for run-time values\n  try: {way}")


def _writes_followed(function: object, arguments: tuple[object, ...], options: dict[str, object]) -> bool:
    if isinstance(function, np.ufunc):
        arguments = arguments[function.nin :]
    elif getattr(function, "__name__", "") not in (*functions.IN_PLACE, "at"):
        arguments = ()
    return any(map(arrays.is_followed, arrays.parts((arguments[:1], options.get("out")))))


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a function, a type or an object of NumPy or SciPy."""
    has_size = any(map(jax.export.is_symbolic_dim, arrays.parts(arguments)))
    if not (has_size or arrays.is_run_time((arguments, options)) or _writes_followed(function, arguments, options)):
        return function(*arguments, **options)
    if isinstance(function, type) and issubclass(function, np.generic):
        return building.array(arguments[0], function)
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return functions.ufunc_method(ufunc, function.__name__, *arguments, **options)
    if function in (np.zeros, np.ones, np.empty) and has_size:
        dtype = options.get("dtype", arguments[1] if arguments[1:] else float)
        return functions.OWN["full"](arguments[0], arrays.read(np.array(function is np.ones, dtype)))
    if (entry := _entry(function)) is None:
        if (own := rotation.in_place_of(function) or curves.in_place_of(function)) is None:
            raise unsupported(function)
        entry = _full_name(function), own
    name, implementation = entry
    if name.rpartition(".")[2] in _MAY_BE_SINGULAR:
        session.may_raise(np.linalg.LinAlgError)
    is_selection = arguments and isinstance(arguments[0], Selection) and name.startswith("numpy.")
    if is_selection and (result := selections.reduced(function, *arguments, **options)) is not None:
        return result
    try:
        return implementation(*map(_stand_in, arguments), **{key: _stand_in(x) for key, x in options.items()})
    except (TypeError, NotImplementedError, jax.errors.NonConcreteBooleanIndexError) as error:
        raise session.refusal(
            f"{name}() cannot be compiled with these arguments: {summary(error)}"
            "\n  try: leave out unusual options, and give sizes and settings as constants"
        ) from None


def _stand_in(thing: object) -> object:
    return arrays.fresh(arrays.read(thing)) if isinstance(thing, jax.core.Tracer) else arrays.current(thing)
