"""`scipy.signal` and `scipy.ndimage`: filters along one axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.numpy import building, dispatch
from barejax.frontends.numpy.values import NdArray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_Taps = jax.Array | np.ndarray
Filter = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]  # of one line and its state
Filtered: TypeAlias = "NdArray | tuple[NdArray, ArrayLike]"  # with the final state, if an initial one was given
_UNROLLED_ORDER = 16  # up to this, each delay is a register
_SPLIT_ORDER = 31
_sums = functools.partial(jnp.convolve, mode="valid")


def _along(line_filter: Filter, x: jax.Array, state: jax.Array, axis: int, leading: int) -> tuple[jax.Array, jax.Array]:
    """`state` has `leading` axes of its own, and then those of `x`."""
    axis %= x.ndim
    mapped = functools.reduce(lambda f, _: jax.vmap(f, (0, leading), (0, leading)), range(x.ndim - 1), line_filter)
    y, state = mapped(jnp.moveaxis(x, axis, -1), jnp.moveaxis(state, axis + leading, -1))
    return jnp.moveaxis(y, -1, axis), jnp.moveaxis(state, -1, axis + leading)


def _state_shape(x: NdArray, axis: int, order: int) -> tuple[int, ...]:
    return tuple(order if at == axis % x.ndim else size for at, size in enumerate(x.shape))


def _step(b: _Taps, a: _Taps, delays: jax.Array, sample: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Transposed direct form II, as in SciPy, so the state is SciPy's."""
    out = b[0] * sample + delays[0]
    if len(delays) > _UNROLLED_ORDER:
        return b[1:] * sample - a[1:] * out + jnp.pad(delays[1:], (0, 1)), out
    terms = [b[at] * sample - a[at] * out for at in range(1, len(b))]
    return jnp.stack([term + later for term, later in zip(terms, delays[1:])] + terms[-1:]), out


def _sections(sos: _Taps, line: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    def filter_sample(delays: jax.Array, sample: jax.Array) -> tuple[jax.Array, jax.Array]:
        updated = []
        for section, own in zip(sos, delays):
            own, sample = _step(section[:3], section[3:], own, sample)
            updated.append(own)
        return jnp.stack(updated), sample

    return lax.scan(filter_sample, state, line)[::-1]


def _recursive(b: _Taps, a: _Taps, line: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    return lax.scan(functools.partial(_step, b, a), state, line)[::-1]


def _finite(b: _Taps, line: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    order = len(b) - 1
    if not isinstance(line.shape[0], int):
        return _recursive(b, np.eye(1, order + 1, dtype=b.dtype)[0], line, state)
    outer = (order + 1) // 2 if _SPLIT_ORDER <= order <= len(line) else 0  # sums that need only half of the taps
    sums = [_sums(jnp.pad(line, order - outer), b)]
    if outer:
        first, last = jnp.pad(line[:outer], (outer - 1, 0)), jnp.pad(line[-outer:], (0, outer - 1))
        sums = [_sums(first, b[:outer]), *sums, _sums(last, b[-outer:])]
    whole = jnp.concatenate(sums) + jnp.pad(state, (0, len(line)))
    return whole[: len(line)], whole[len(line) :]


def _from_rest(b: _Taps, line: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    return _sums(jnp.pad(line, (len(b) - 1, 0)), b), state


def _filtered(
    line_filter: Callable[..., tuple[jax.Array, jax.Array]],
    coefficients: Sequence[NdArray],
    x: NdArray,
    zi: ArrayLike | None,
    shape: tuple[int, ...],
    axis: int,
) -> Filtered:
    if zi is not None and np.shape(zi) != shape:
        raise ValueError(f"zi has the shape {np.shape(zi)}, and this filter needs {shape}")

    def run(x: jax.Array | np.ndarray, state: jax.Array | np.ndarray, *given: _Taps) -> tuple[jax.Array, jax.Array]:
        one = functools.partial(line_filter, *given)
        return _along(one, jnp.asarray(x), jnp.asarray(state), axis, len(shape) - x.ndim)

    y, state = dispatch.as_floats(run, x, np.zeros(shape, np.float32) if zi is None else zi, *coefficients)
    return y if zi is None else (y, state)


def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Filtered:
    sos, x = building.array(sos, ndmin=2), building.array(x)
    return _filtered(_sections, [sos], x, building.operand(zi), (len(sos), *_state_shape(x, axis, 2)), axis)


def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Filtered:
    b, a, x = building.array(b, ndmin=1), building.array(a, ndmin=1), building.array(x)
    size = max(len(a), len(b))
    if size == 1:
        return x * (b[0] / a[0]) if zi is None else (x * (b[0] / a[0]), zi)
    normal = [np.pad(one, (0, size - len(one))) / a[0] for one in (b, a)]
    finite = _from_rest if zi is None and isinstance(x.shape[axis], int) else _finite
    line_filter, coefficients = (finite, normal[:1]) if len(a) == 1 else (_recursive, normal)
    return _filtered(line_filter, coefficients, x, building.operand(zi), _state_shape(x, axis, size - 1), axis)


def _both_ways(
    run: Callable[[NdArray, NdArray], Filtered], x: ArrayLike, axis: int, padtype: str | None, edge: int
) -> NdArray:
    """`run(x, first)` filters along the last axis, from the state that a constant `first` would leave."""
    x, edge = building.moveaxis(building.array(x), axis, -1), edge * (padtype is not None)
    if x.shape[-1] <= edge:
        raise ValueError(f"the input must be longer than padlen, which is {edge}")
    if edge:
        ends = [(x[..., :1], x[..., edge:0:-1]), (x[..., -1:], x[..., -2 : -edge - 2 : -1])]
        before, after = (
            {"odd": 2 * end - near, "even": near, "constant": end + 0 * near}[padtype or ""] for end, near in ends
        )
        x = np.concatenate([before, x, after], -1)
    for _ in range(2):
        x = run(x, x[..., :1])[0][..., ::-1]
    return np.moveaxis(x[..., edge : x.shape[-1] - edge], -1, axis)


def filtfilt(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> NdArray:
    from scipy.signal import lfilter_zi

    state, edge = lfilter_zi(b, a), 3 * max(np.size(a), np.size(b)) if padlen is None else padlen
    return _both_ways(lambda x, first: lfilter(b, a, x, zi=state * first), x, axis, padtype, edge)


def sosfiltfilt(
    sos: ArrayLike, x: ArrayLike, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> NdArray:
    from scipy.signal import sosfilt_zi

    sos = np.asarray(sos)
    state = sosfilt_zi(sos).reshape(len(sos), *[1] * (np.ndim(x) - 1), 2)
    edge = 3 * (2 * len(sos) + 1 - min((sos[:, 2] == 0).sum(), (sos[:, 5] == 0).sum())) if padlen is None else padlen
    return _both_ways(lambda x, first: sosfilt(sos, x, zi=state * first), x, axis, padtype, int(edge))


def sliding(is_correlation: bool) -> Callable[..., NdArray]:
    """Unlike NumPy's, "same" has the length of the first input."""

    def slide(
        in1: ArrayLike, in2: ArrayLike, mode: Literal["full", "same", "valid"] = "full", method: str = "auto"
    ) -> NdArray:
        in1, in2 = building.array(in1), building.array(in2)
        in2 = np.flip(in2).conj() if is_correlation else in2
        if in1.ndim > 1:
            return dispatch.as_floats(lambda a, b: jax.scipy.signal.convolve(a, b, mode), in1, in2)
        if mode != "same" or len(in1) >= len(in2):
            return np.convolve(in1, in2, mode)
        return np.convolve(in1, in2)[(len(in2) - 1) // 2 :][: len(in1)]

    return slide


def _median(windows: Sequence[NdArray]) -> NdArray:
    """The upper one of an even number. Few are sorted by exchanges, of which those that it does not need fall away."""
    if len(windows) > 9:
        return np.sort(np.stack(windows, -1))[..., len(windows) // 2]
    ranked = list(windows)
    for turn in range(len(ranked)):
        for at in range(turn % 2, len(ranked) - 1, 2):
            one, other = ranked[at : at + 2]
            ranked[at : at + 2] = np.minimum(one, other), np.maximum(one, other)
    return ranked[len(ranked) // 2]


_PADDINGS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}


class _Boundary(TypedDict, total=False):
    mode: str
    cval: float


def _padded(x: NdArray, sizes: Sequence[int], mode: str, cval: float) -> NdArray:
    widths = [(size // 2, (size - 1) // 2) for size in sizes]
    return np.pad(x, widths, constant_values=cval) if mode == "constant" else np.pad(x, widths, _PADDINGS[mode])  # type: ignore[call-overload]


def _shifted(x: ArrayLike, size: ArrayLike, mode: str, cval: float) -> list[NdArray]:
    x = building.array(x)
    sizes = [int(one) for one in np.broadcast_to(size, x.ndim)]
    padded = _padded(x, sizes, mode, cval)
    return [padded[tuple(slice(at, at + n) for at, n in zip(start, x.shape))] for start in np.ndindex(*sizes)]


def medfilt(volume: ArrayLike, kernel_size: ArrayLike = 3) -> NdArray:
    if np.any(np.asarray(kernel_size) % 2 == 0):
        raise ValueError("each element of kernel_size should be odd")
    return _median(_shifted(volume, kernel_size, "constant", 0))


def median_filter(input: ArrayLike, size: ArrayLike, *, mode: str = "reflect", cval: float = 0) -> NdArray:
    return _median(_shifted(input, size, mode, cval))


def extreme_filter(ufunc: np.ufunc) -> Callable[..., NdArray]:
    def run(input: ArrayLike, size: int, axis: int = -1, *, mode: str = "reflect", cval: float = 0) -> NdArray:
        sizes = [size if at == axis % np.ndim(input) else 1 for at in range(np.ndim(input))]
        return functools.reduce(ufunc, _shifted(input, sizes, mode, cval))

    return run


def correlate1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, *, mode: str = "reflect", cval: float = 0
) -> NdArray:
    x, weights = building.moveaxis(building.array(input), axis, -1), building.array(weights)
    if x.dtype.kind != "f":
        raise TypeError("the input must be of a floating type")
    padded = _padded(x, [1] * (x.ndim - 1) + [len(weights)], mode, cval)
    lines = jnp.vectorize(functools.partial(jnp.correlate, mode="valid"), signature="(n),(k)->(m)")
    return np.moveaxis(dispatch.as_floats(lines, padded, weights).astype(x.dtype), -1, axis)


def convolve1d(input: ArrayLike, weights: ArrayLike, axis: int = -1, **options: Unpack[_Boundary]) -> NdArray:
    flipped = building.array(weights)[::-1]
    return correlate1d(input, flipped if len(flipped) % 2 else np.pad(flipped, (1, 0)), axis, **options)


def gaussian_filter1d(
    input: ArrayLike, sigma: float, axis: int = -1, order: int = 0, *, truncate: float = 4, **options: Unpack[_Boundary]
) -> NdArray:
    from scipy import ndimage

    radius = int(truncate * sigma + 0.5)
    response = ndimage.gaussian_filter1d(
        np.eye(1, 2 * radius + 1, radius)[0], sigma, -1, order, None, "constant", truncate=truncate
    )
    return convolve1d(input, response, axis, **options)


def savgol_filter(
    x: ArrayLike,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1,
    axis: int = -1,
    mode: str = "interp",
    cval: float = 0,
) -> NdArray:
    from scipy import signal

    x = building.moveaxis(building.array(x), axis, -1)
    x = x if x.dtype.kind == "f" else x.astype(float)
    taps, half = signal.savgol_coeffs(window_length, polyorder, deriv, delta), window_length // 2
    y = convolve1d(x, taps, mode="constant" if mode == "interp" else mode, cval=cval)
    if mode == "interp" and half:
        fits = signal.savgol_filter(np.eye(window_length), window_length, polyorder, deriv, delta)
        y[..., :half], y[..., -half:] = (
            x[..., :window_length] @ fits[:, :half],
            x[..., -window_length:] @ fits[:, -half:],
        )
    return building.moveaxis(y, -1, axis)


def hilbert(x: ArrayLike, N: int | None = None, axis: int = -1) -> NdArray:
    spectrum = np.moveaxis(np.fft.fft(x, N, axis), axis, -1)
    places = 2 * np.arange(size := spectrum.shape[-1])
    gains = np.where((places == 0) | (places == size), 1, 2 * (places < size)).astype(np.float32)
    return np.moveaxis(np.fft.ifft(spectrum * gains), -1, axis)


def detrend(data: ArrayLike, axis: int = -1, type: str = "linear") -> NdArray:
    x = building.moveaxis(building.array(data), axis, -1)
    x = x - x.mean(-1, keepdims=True)
    if type in ("linear", "l"):
        ramp = np.linspace(-1, 1, x.shape[-1]).astype(x.dtype)
        x = x - (x @ (ramp / (ramp @ ramp)))[..., None] * ramp
    return np.moveaxis(x, -1, axis)
