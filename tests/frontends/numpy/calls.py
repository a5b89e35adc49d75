"""How to call each function of the table. `f` is the function, and `s` has the samples."""

import types

import numpy as np
from scipy import signal

SOS, (B, A), TAPS = signal.butter(4, 0.2, output="sos"), signal.butter(3, 0.3), signal.firwin(21, 0.3)


def samples():
    rng = np.random.default_rng(1)
    m = rng.standard_normal((3, 3), np.float32)
    return {
        "x": rng.standard_normal(6, np.float32),
        "y": rng.standard_normal(6, np.float32),
        "p": rng.uniform(0.1, 0.9, 6).astype(np.float32),
        "long": rng.standard_normal(48, np.float32),
        "gaps": np.float32([1, np.nan, -3, np.inf, 2, -np.inf]),
        "nans": np.float32([1, np.nan, -3, 5, 2, 0.5]),
        "m": m,
        "spd": m @ m.T + np.eye(3, dtype=np.float32),
        "tall": rng.standard_normal((4, 3), np.float32),
        "cube": rng.standard_normal((2, 3, 2), np.float32),
        "z": (rng.standard_normal(6) + 1j * rng.standard_normal(6)).astype(np.complex64),
        "i": np.int16([300, -7, 32767, 0, -32768, 12]),
        "u": np.uint8([2, 0, 5, 1, 3, 3]),
        "big": np.int32([2**31 - 1, 2**30, -5, 2**31 - 7, 0, 9]),
        "t": np.float32(0.4),
    }


def pool(arrays):
    return types.SimpleNamespace(**{name: array.copy() for name, array in arrays.items()})


def changed(array, _):
    return array


def peak_sums(peaks, properties):
    heights = [properties[name].sum() for name in ("peak_heights", "prominences") if name in properties]
    return len(peaks), (peaks**2).sum(), np.diff(peaks).mean(), heights


# By the names of the functions, with that of their module first.
CALLS = {
    """numpy: absolute arcsinh arctan cbrt ceil conjugate cos cosh deg2rad degrees exp exp2 expm1 fabs floor negative
    positive rad2deg radians reciprocal rint sign signbit sin sinh square tan tanh trunc sinc i0 modf frexp round around
    real imag angle isreal iscomplex""": lambda f, s: (f(s.x * 3), f(s.t)),
    "numpy: absolute negative sign square floor invert bitwise_count logical_not isnan": lambda f, s: (f(s.i), f(s.u)),
    "numpy: absolute conjugate exp sqrt real imag angle sort_complex sum mean": lambda f, s: f(s.z),
    "numpy: arccos arcsin arctanh log log10 log1p log2 sqrt": lambda f, s: f(s.p),
    "numpy: arccosh": lambda f, s: f(s.p + 1),
    "numpy: isfinite isinf isnan isneginf isposinf": lambda f, s: f(s.gaps),
    """numpy: add arctan2 copysign divide equal floor_divide fmax fmin fmod greater greater_equal heaviside hypot less
    less_equal logaddexp logaddexp2 maximum minimum multiply nextafter not_equal remainder subtract divmod isclose
    allclose array_equal""": lambda f, s: (f(s.x, s.y), f(s.x, 0.7)),
    """numpy: add subtract multiply floor_divide remainder bitwise_and bitwise_or bitwise_xor left_shift right_shift
    minimum maximum less equal logical_and logical_or logical_xor power divmod""": lambda f, s: (
        f(s.i, s.u),
        f(s.big.astype(np.int64), s.u),
        f(s.u, 3),
    ),
    "numpy: gcd lcm": lambda f, s: f(s.u, 6),
    "numpy: power float_power": lambda f, s: (f(s.p, s.x), f(s.x, 3), f(2, s.x)),
    "numpy: ldexp": lambda f, s: f(s.x, s.u),
    "numpy: add multiply maximum": lambda f, s: (
        f.reduce(s.m),
        f.accumulate(s.u),
        f.outer(s.x, s.p),
        f(s.x, 1, out=s.y),
        s.y,
    ),
    """numpy: all any amax amin argmax argmin argsort average count_nonzero cumprod cumsum max mean median min prod ptp
    sort std sum var diff flip""": lambda f, s: (f(s.x), f(s.tall, axis=0), f(s.u)),
    "numpy: sum cumsum max mean diff": lambda f, s: (f(s.big), f(s.i), f(s.x > 0)),
    """numpy: nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar
    nan_to_num""": lambda f, s: f(s.nans),
    "numpy: percentile nanpercentile": lambda f, s: (f(s.x, 30), f(s.tall, [10, 75], axis=0)),
    "numpy: quantile nanquantile": lambda f, s: f(s.x, s.t),
    """numpy: array asarray asanyarray ascontiguousarray copy atleast_1d atleast_2d atleast_3d ravel squeeze transpose
    zeros_like ones_like shape ndim size isscalar iscomplexobj isrealobj iterable""": lambda f, s: (
        f(s.tall),
        f(s.t),
        f([[s.t, 1], [s.u[0], s.x[2]]]),
    ),
    "numpy: empty_like": lambda f, s: f(s.m).shape,
    "numpy: result_type": lambda f, s: f(s.i, s.u).itemsize,
    """numpy: diag diagflat diagonal fliplr flipud matrix_transpose rot90 trace tril triu unstack cov corrcoef gradient
    trapezoid""": lambda f, s: f(s.tall),
    "numpy: diag ediff1d gradient vander polyder polyint meshgrid": lambda f, s: f(s.x),
    "numpy: unwrap": lambda f, s: f(s.x * 4),
    """numpy: append convolve correlate dot inner kron matmul outer polyadd polymul polysub polyval vdot
    vecdot""": lambda f, s: f(s.x, s.y),
    "numpy: convolve correlate": lambda f, s: [(f(s.i, s.u[:4], mode), f(s.u[:4], s.big, mode)) for mode in MODES],
    "numpy: dot matmul polyval": lambda f, s: (f(s.i, s.u), f(s.big.astype(int), s.u)),
    "numpy: block column_stack concatenate dstack hstack stack vstack": lambda f, s: (f([s.x, s.y]), f([s.u, s.i])),
    "numpy: array_split hsplit split vsplit": lambda f, s: f(s.long.reshape(4, 12), 2),
    "numpy: dsplit": lambda f, s: f(s.cube, 2),
    "numpy: delete expand_dims repeat roll rollaxis take tile resize pad": lambda f, s: (f(s.tall, 1), f(s.cube, 2)),
    "numpy: roll take": lambda f, s: f(s.x, s.u[2]),
    "numpy: pad": lambda f, s: (f(s.x, (2, 1), "edge"), f(s.x, 2, constant_values=s.t), f(s.u, 3, mode="reflect")),
    "numpy: moveaxis swapaxes": lambda f, s: f(s.cube, 0, 2),
    "numpy: partition": lambda f, s: f(s.x, 2)[2],
    "numpy: argpartition": lambda f, s: f(s.x, 2)[2],
    "numpy: astype fromiter": lambda f, s: (f(s.x * 9, np.int8), f(s.x * 1e10, np.int64), f(s.i, np.uint8)),
    "numpy: broadcast_to": lambda f, s: f(s.x, (2, 6)),
    "numpy: reshape": lambda f, s: (f(s.x, (3, -1)), f(s.tall.T, 12), f(s.x, (2, 3), order="F")),
    "numpy: full": lambda f, s: f((2, 2), s.t),
    "numpy: full_like": lambda f, s: (f(s.i, s.t * 9), f(s.x, 2)),
    "numpy: clip": lambda f, s: (f(s.x, -0.5, s.t), f(s.u, -1, 2), f(s.i, None, 5)),
    "numpy: round": lambda f, s: (f(s.x, 2), f(s.u + 12, -1)),
    "numpy: where": lambda f, s: (f(s.x > 0, s.x, 0), f(s.u, 1, -1), f(s.x > 0)[0][-1]),
    "numpy: nonzero": lambda f, s: (f(s.m > 0)[1].sum(), s.x[f(s.u)].mean()),
    "numpy: flatnonzero argwhere": lambda f, s: (f(s.m > 0)[1], len(f(s.u))),
    "numpy: extract": lambda f, s: f(s.m > 0, s.m).max(),
    "numpy: select": lambda f, s: f([s.x > 0.5, s.x < 0], [s.x, s.y], 7),
    "numpy: choose": lambda f, s: f(s.u % 2, [s.x, s.y]),
    "numpy: take_along_axis": lambda f, s: f(s.m, np.argsort(s.m), 1),
    "numpy: insert": lambda f, s: f(s.x, 0, s.t),
    "numpy: searchsorted": lambda f, s: (f([-1, 0, 1], s.x), f(np.sort(s.u), 3, "right")),
    "numpy: digitize": lambda f, s: f(s.x, [-1, 0, 1]),
    "numpy: isin": lambda f, s: f(s.u, [3, 5, 300]),
    "numpy: lexsort": lambda f, s: f((s.x, s.u)),
    "numpy: unravel_index": lambda f, s: f(np.argmax(s.tall), s.tall.shape),
    "numpy: bincount": lambda f, s: (f(s.u, minlength=7), f(s.u, s.x, 6)),
    "numpy: histogram": lambda f, s: (f(s.long, 5, (-2, 2)), f(s.long, [-1, 0, 3])),
    "numpy: interp": lambda f, s: (f(s.x, [-1, 0, 1], [5, 1, 2]), f(s.t, np.arange(6), s.y)),
    "numpy: linspace logspace geomspace": lambda f, s: f(s.t, 2, 5),
    "numpy: cross": lambda f, s: f(s.x[:3], s.tall),
    "numpy: tensordot": lambda f, s: f(s.tall, s.m, 1),
    "numpy: einsum": lambda f, s: f("ij,kj->ik", s.tall, s.m),
    "numpy: polyfit": lambda f, s: f(np.arange(6), s.y, 2),
    "numpy: packbits": lambda f, s: f(s.long > 0),
    "numpy: unpackbits": lambda f, s: f(s.u),
    "numpy: apply_along_axis": lambda f, s: (f(np.sum, 0, s.tall), f(lambda row: row[:2] * 2, 0, s.cube)),
    "numpy: lib.stride_tricks.sliding_window_view": lambda f, s: f(s.x, 3),
    "numpy: put": lambda f, s: changed(s.m, f(s.m, [1, 5], s.t)),
    "numpy: copyto": lambda f, s: changed(s.x, f(s.x, s.y, where=s.p > 0.5)),
    "numpy: fill_diagonal": lambda f, s: changed(s.m, f(s.m, s.x[:3])),
    "numpy: putmask": lambda f, s: changed(s.x, f(s.x, s.x > 0, s.y)),
    "numpy.fft: fft ifft rfft ihfft fftshift ifftshift": lambda f, s: f(s.x),
    "numpy.fft: fft irfft hfft": lambda f, s: f(s.z, 8),
    "numpy.fft: fft2 fftn ifft2 ifftn irfft2 irfftn rfft2 rfftn": lambda f, s: f(s.tall),
    "numpy.linalg: cond det inv matrix_norm matrix_rank norm pinv slogdet svdvals vector_norm": lambda f, s: f(s.m),
    "numpy.linalg: cholesky eigvalsh": lambda f, s: f(np.tril(s.spd)),
    "numpy.linalg: eigh qr svd": lambda f, s: [abs(part) for part in f(s.spd)],
    "numpy.linalg: eigvals": lambda f, s: np.sort(abs(f(s.m))),
    "numpy.linalg: eig": lambda f, s: np.sort(abs(f(s.m).eigenvalues)),
    "numpy.linalg: matrix_power": lambda f, s: f(s.m, 3),
    "numpy.linalg: multi_dot": lambda f, s: f([s.tall, s.m, s.spd]),
    "numpy.linalg: norm": lambda f, s: (f(s.tall, axis=1), f(s.x, np.inf), f([s.t, 3]), f(s.i)),
    "numpy.linalg: solve": lambda f, s: f(s.spd, s.x[:3]),
    "numpy.linalg: lstsq": lambda f, s: (f(s.tall, s.x[:4]), f(s.spd, s.m)),
    "scipy.fft: fft ifft rfft ihfft irfft hfft dct idct": lambda f, s: f(s.x),
    "scipy.fft: fft2 fftn ifft2 ifftn irfft2 irfftn rfft2 rfftn dctn idctn": lambda f, s: f(s.tall),
    "scipy.integrate: cumulative_trapezoid trapezoid": lambda f, s: (f(s.x, dx=s.t), f(s.tall, s.p[:4], axis=0)),
    "scipy.linalg: det expm inv lu norm pinv svdvals": lambda f, s: f(s.m),
    "scipy.linalg: cholesky": lambda f, s: (f(np.triu(s.spd)), f(s.spd, lower=True, check_finite=False)),
    "scipy.linalg: eigvalsh": lambda f, s: f(s.spd),
    "scipy.linalg: eigh qr svd": lambda f, s: [abs(part) for part in f(s.spd)],
    "scipy.linalg: eigvals": lambda f, s: np.sort(abs(f(s.m))),
    "scipy.linalg: block_diag solve solve_triangular lstsq": lambda f, s: f(s.spd, s.m),
    "scipy.linalg: lstsq": lambda f, s: f(s.tall, s.x[:4]),
    "scipy.linalg: toeplitz": lambda f, s: f(s.x),
    "scipy.linalg: cho_factor": lambda f, s: np.triu(f(s.spd)[0]),
    "scipy.linalg: cho_solve": lambda f, s: f((np.linalg.cholesky(s.spd), True), s.x[:3]),
    "scipy.linalg: solve_discrete_lyapunov": lambda f, s: f(s.m / 4, s.spd),
    "scipy.linalg: solve_discrete_are": lambda f, s: f(s.m, s.x.reshape(3, 2), np.eye(3), np.eye(2)),
    "scipy.ndimage: convolve1d correlate1d": lambda f, s: (f(s.long, s.p), f(s.tall, [1, 2, 4], 0, mode="nearest")),
    "scipy.ndimage: gaussian_filter1d maximum_filter1d minimum_filter1d uniform_filter1d median_filter": lambda f, s: (
        f(s.long, 3),
        f(s.long, 4, mode="constant"),
    ),
    "scipy.signal: convolve correlate fftconvolve oaconvolve": lambda f, s: [
        (f(s.x, s.y[:4], mode), f(s.y[:4], s.long, mode), f(s.tall, s.m[:2, :2], mode)) for mode in MODES
    ],
    "scipy.signal: convolve2d correlate2d": lambda f, s: [
        f(s.tall, s.m[:2], mode, edge, 2) for mode in MODES for edge in ("fill", "symm", "wrap")
    ],
    "scipy.signal: convolve2d": lambda f, s: f(s.tall, s.m, "same"),
    "scipy.signal: find_peaks": lambda f, s: [
        peak_sums(*f(s.long, s.t, distance=4)),
        peak_sums(*f(s.long, prominence=(1, 3))),
        peak_sums(*f(np.round(s.long))),
    ],
    "scipy.signal: detrend hilbert": lambda f, s: (f(s.long), f(s.m, axis=0)),
    "scipy.signal: medfilt": lambda f, s: (f(s.long), f(s.i, 5), f(s.long, 11)),
    "scipy.signal: medfilt2d": lambda f, s: f(s.tall),
    "scipy.signal: lfilter": lambda f, s: (
        f(B, A, s.long, zi=s.x[:3]),
        f(TAPS, 1, s.long, zi=s.long[:20]),
        f(TAPS, [2], s.x, zi=s.long[:20]),
        f([s.t], [1, s.t - 1], s.tall, axis=0),
        f(TAPS, [1, -0.5], s.i),
    ),
    "scipy.signal: sosfilt": lambda f, s: (f(SOS, s.long), f(SOS, s.tall, 0, s.long[:12].reshape(2, 2, 3))),
    "scipy.signal: filtfilt": lambda f, s: f(B, A, s.long),
    "scipy.signal: sosfiltfilt": lambda f, s: f(SOS, s.long.reshape(2, 24)),
    "scipy.signal: savgol_filter": lambda f, s: (f(s.long, 7, 2), f(s.long, 6, 3, deriv=1, mode="mirror")),
    "scipy.signal: periodogram": lambda f, s: f(s.long, 100),
    "scipy.signal: welch": lambda f, s: f(s.long, 100, nperseg=16),
    """scipy.special: digamma entr erf erfc erfinv expit gamma gammaln i0 i0e i1 i1e log_ndtr log_softmax logit
    logsumexp ndtr ndtri softmax""": lambda f, s: f(s.p),
    "scipy.special: beta betaln gammainc gammaincc kl_div rel_entr xlog1py xlogy": lambda f, s: f(s.p, s.p[::-1] + 1),
    "scipy.special: betainc": lambda f, s: f(2, s.t + 1, s.p),
}
MODES = ("full", "same", "valid")
CASES = [
    (f"{names.partition(':')[0]}.{name}", call)
    for names, call in CALLS.items()
    for name in names.partition(":")[2].split()
]
