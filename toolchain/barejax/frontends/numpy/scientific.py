"""The functions of SciPy that take run-time values, by module."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import jax.scipy
import jax.scipy.fft
import jax.scipy.integrate
import jax.scipy.signal
import numpy as np

from barejax.frontends.numpy import arrays, building, dispatch, filters, peaks, table
from barejax.frontends.numpy.table import Function, Table
from barejax.frontends.numpy.values import NdArray, Numeric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_BOUNDARIES = {"symm": "symmetric", "wrap": "wrap"}
_Matrices = tuple[jax.Array, jax.Array, jax.Array]
_HINTS = ("check_finite", "overwrite_a", "overwrite_b", "overwrite_x", "workers", "lapack_driver")


def _without_hints(function: Function) -> Function:
    return lambda *arguments, **options: function(*arguments, **{k: v for k, v in options.items() if k not in _HINTS})


def _by_jax(module: str, home: ModuleType, names: str, **adapted: Function) -> Table:
    real = importlib.import_module(module)
    functions = {name: getattr(home, name) for name in names.split()} | adapted
    return {
        name: _without_hints(functools.partial(dispatch.through_jax, getattr(real, name), function, None))
        for name, function in functions.items()
    }


def _fft() -> Table:
    names = "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"
    return _by_jax("scipy.fft", jnp.fft, names) | _by_jax("scipy.fft", jax.scipy.fft, "dct dctn idct idctn")


def _eigh(a: jax.Array, *, lower: bool = True, eigvals_only: bool = False) -> jax.Array | tuple[jax.Array, jax.Array]:
    result = jnp.linalg.eigh(a, "L" if lower else "U", symmetrize_input=False)
    return result[0] if eigvals_only else result


def _cholesky(a: jax.Array, lower: bool = False) -> jax.Array:
    factor = jnp.linalg.cholesky(a if lower else a.conj().mT, symmetrize_input=False)
    return factor if lower else factor.conj().mT


def _lstsq(a: Any, b: Any, cond: float | None = None) -> tuple[Numeric, ...]:
    solution, residuals, rank, singular = np.linalg.lstsq(a, b, cond)
    return solution, residuals[0] if np.ndim(b) == 1 and residuals.size else residuals, rank, singular


def _discrete_lyapunov(a: ArrayLike, q: ArrayLike) -> NdArray:
    a, q = building.array(a), building.array(q)
    return np.linalg.solve(np.eye(a.size) - np.kron(a, a.conj()), q.ravel()).reshape(q.shape)


def _discrete_riccati(a: ArrayLike, b: ArrayLike, q: ArrayLike, r: ArrayLike) -> NdArray:
    """By doubling: each step takes in twice as many steps of the Riccati recursion."""

    def solve(
        a: jax.Array | np.ndarray, b: jax.Array | np.ndarray, q: jax.Array | np.ndarray, r: jax.Array | np.ndarray
    ) -> jax.Array:
        def double(_: jax.Array, state: _Matrices) -> _Matrices:
            a, g, h = state
            solved_a, solved_g = jnp.split(
                jnp.linalg.solve(jnp.eye(len(a), dtype=a.dtype) + g @ h, jnp.hstack([a, g])), 2, 1
            )
            return a @ solved_a, g + a @ solved_g @ a.T, h + a.T @ h @ solved_a

        h = jax.lax.fori_loop(0, 24, double, (jnp.asarray(a), b @ jnp.linalg.solve(r, b.T), jnp.asarray(q)))[2]
        return (h + h.T) / 2

    return dispatch.as_floats(solve, *(building.array(x, float, ndmin=2) for x in (a, b, q, r)))


def _linalg() -> Table:
    home, names = jax.scipy.linalg, "block_diag det expm inv lu qr solve solve_triangular svd toeplitz"
    found = _by_jax("scipy.linalg", home, names, cholesky=_cholesky, eigh=_eigh, norm=jnp.linalg.norm)
    found |= _by_jax(
        "scipy.linalg", jnp.linalg, "eigvals pinv svdvals", eigvalsh=functools.partial(_eigh, eigvals_only=True)
    )
    own: Table = {
        "cho_factor": lambda a, lower=False: (found["cholesky"](a, lower), lower),
        "cho_solve": lambda pair, b: dispatch.as_floats(lambda c, b: home.cho_solve((c, pair[1]), b), pair[0], b),
        "lstsq": _lstsq,
        "solve_discrete_are": _discrete_riccati,
        "solve_discrete_lyapunov": _discrete_lyapunov,
    }
    return found | {name: _without_hints(function) for name, function in own.items()}


def _spectral(name: str) -> Function:
    """The frequencies are constants."""

    def estimate(x: ArrayLike, *arguments: Any, **options: Any) -> tuple[np.ndarray, NdArray]:
        real = getattr(importlib.import_module("scipy.signal"), name)
        frequencies = real(building.sample(building.operand(x)), *arguments, **options)[0]
        settings = dict(zip(("fs", "window", "nperseg", "noverlap", "nfft"), arguments)) | options
        if name == "periodogram":
            settings = {"window": "boxcar", **settings, "nperseg": np.shape(x)[settings.get("axis", -1)], "noverlap": 0}
        size = min(settings.get("nperseg") or 256, np.shape(x)[settings.get("axis", -1)])
        if isinstance(window := settings.get("window", "hann"), str | tuple):
            settings |= {"window": importlib.import_module("scipy.signal").get_window(window, size), "nperseg": size}
        return frequencies, dispatch.as_floats(lambda x: jax.scipy.signal.welch(x, **settings)[1], x)

    return estimate


def _with_boundary(name: str) -> Function:
    filled = _by_jax("scipy.signal", jax.scipy.signal, name)[name]

    def slide(
        in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
    ) -> object:
        if mode == "valid" or (boundary == "fill" and not arrays.is_run_time(fillvalue) and not fillvalue):
            return filled(in1, in2, mode)
        halves = [(size // 2, (size - 1) // 2)[:: 1 if name == "convolve2d" else -1] for size in np.shape(in2)]
        widths = halves if mode == "same" else [(size - 1,) * 2 for size in np.shape(in2)]
        how = {"constant_values": fillvalue} if boundary == "fill" else {"mode": _BOUNDARIES[boundary]}
        return filled(np.pad(in1, widths, **how), in2, "valid")

    return slide


def _signal() -> Table:
    own = ("detrend", "filtfilt", "hilbert", "lfilter", "medfilt", "savgol_filter", "sosfilt", "sosfiltfilt")
    return {
        **{name: getattr(filters, name) for name in own},
        **dict.fromkeys(("convolve", "fftconvolve", "oaconvolve"), filters.sliding(False)),
        "correlate": filters.sliding(True),
        "medfilt2d": filters.medfilt,
        **{name: _spectral(name) for name in ("periodogram", "welch")},
        "find_peaks": peaks.find_peaks,
        **{name: _with_boundary(name) for name in ("convolve2d", "correlate2d")},
    }


def _ndimage() -> Table:
    return {
        **{
            name: getattr(filters, name) for name in ("convolve1d", "correlate1d", "gaussian_filter1d", "median_filter")
        },
        "maximum_filter1d": filters.extreme_filter(np.maximum),
        "minimum_filter1d": filters.extreme_filter(np.minimum),
        "uniform_filter1d": lambda x, size, *more, **options: filters.correlate1d(
            x, np.full(size, 1 / size), *more, **options
        ),
    }


def _special() -> Table:
    real, home = importlib.import_module("scipy.special"), jax.scipy.special
    names = """
        beta betainc betaln digamma entr erf erfc erfinv expit gamma gammainc gammaincc gammaln i0 i0e i1 i1e kl_div
        log_ndtr logit ndtr ndtri rel_entr xlog1py xlogy"""
    ufuncs = {name: table.ufunc_call(getattr(real, name), getattr(home, name)) for name in names.split()}
    return ufuncs | _by_jax("scipy.special", home, "log_softmax logsumexp softmax")


def _running_trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: Numeric = 1.0, axis: int = -1, initial: int | None = None
) -> NdArray:
    y = building.moveaxis(building.array(y), axis, -1)
    steps = dx if x is None else np.diff(x) if np.ndim(x) == 1 else np.diff(building.moveaxis(x, axis, -1))
    totals = np.cumsum(steps * (y[..., 1:] + y[..., :-1]) / 2, -1)
    return np.moveaxis(totals if initial is None else np.pad(totals, [(0, 0)] * (y.ndim - 1) + [(1, 0)]), -1, axis)


TABLES: dict[str, Callable[[], Table]] = {
    "scipy.fft": _fft,
    "scipy.integrate": lambda: {"cumulative_trapezoid": _running_trapezoid, "trapezoid": np.trapezoid},
    "scipy.linalg": _linalg,
    "scipy.ndimage": _ndimage,
    "scipy.signal": _signal,
    "scipy.special": _special,
}
