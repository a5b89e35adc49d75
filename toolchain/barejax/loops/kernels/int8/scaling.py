"""Constants that take a layer's sums to its results, exactly as TensorFlow Lite Micro does.

The reference rounds twice, in six instructions or more. `(((sum + start) * multiplier >> 32) + addend) >> shift` takes
two or three, and `search` looks for constants that make it the same function. Both are monotone, so they are the same
if they agree on either side of every step.
"""

from dataclasses import dataclass

import numpy as np

from barejax.graph.layer import Layer

WIDEST_SHIFT = 20
_LARGEST_SUM = 1 << 30
_FAR = 1 << 62


@dataclass(frozen=True)
class Scaling:
    """Each array has an entry for each channel."""

    layer: Layer
    gain: np.ndarray  # the kernel's sums are this many bits further left than the layer's
    start: np.ndarray  # what they start from
    multiplier: np.ndarray
    shift: np.ndarray
    addend: np.ndarray | None = None  # without one, the kernel rounds twice

    @property
    def is_quick(self) -> bool:
        return self.addend is not None


def rounding_twice(layer: Layer, gain: np.ndarray | int = 0) -> Scaling | None:
    """The reference's own steps. The multiplier is doubled, so it wraps to 2**32 less, and the shift is one short."""
    gain = np.broadcast_to(gain, layer.channels)
    if np.any(np.abs(np.array(layer.sum_range()) + layer.bias) << gain >= 2**31):
        return None
    return Scaling(layer, gain, layer.bias << gain, 2 * layer.multiplier - 2**32, layer.shift - 1)


def own_shifts(layer: Layer) -> np.ndarray:
    """Those that leave every bit of each multiplier."""
    return np.minimum(layer.shift - 1, WIDEST_SHIFT)


def shared_shift(layer: Layer, gain: np.ndarray | int = 0) -> int:
    """The widest that no multiplier overflows with. A channel without weights needs no multiplier."""
    return int((layer.shift - 1 + gain)[layer.weights.any((1, 2, 3))].min(initial=WIDEST_SHIFT))


def search(layer: Layer, shift: np.ndarray | int, gain: np.ndarray | int = 0) -> Scaling | None:
    """Constants for these shifts, with which every channel is proved exact."""
    if layer.dtype.itemsize > 1:  # with so many steps, none would be found
        return None
    shift, gain = (np.broadcast_to(x, layer.channels) for x in (shift, gain))
    sums = _sums_at_steps(layer)
    wanted, points = layer.result_of(sums), sums << gain[:, None]
    if np.abs(points).max() >= _LARGEST_SUM:
        return None
    nearest = np.round(np.ldexp(layer.multiplier, 1 + shift - layer.shift - gain)).clip(max=2**31 - 1).astype(np.int64)
    found = _solved_together(layer, points, wanted, nearest, shift, gain)
    found = _solved(points, wanted, nearest, shift, layer.limits) if found is None else found
    if found is None:
        return None
    scaling = Scaling(layer, gain, found[0], found[1], shift, found[2])
    return scaling if _is_proved(scaling, sums, wanted) else None


def _solved(
    points: np.ndarray, wanted: np.ndarray, nearest: np.ndarray, shift: np.ndarray, limits: tuple[int, int]
) -> np.ndarray | None:
    """The starts, the multipliers and the addends that take each row of `points` to its row of `wanted`."""
    found, is_open = np.zeros((3, len(points)), np.int64), np.ones(len(points), bool)
    for nudge in (0, 1, -1):
        rows = np.flatnonzero(is_open)
        multipliers = (nearest[rows] + nudge).clip(0, 2**31 - 1)
        floors, ceilings = _offsets(points[rows], wanted[rows], multipliers, shift[rows], limits)
        for row, multiplier, floor, ceiling in zip(rows, *(x.tolist() for x in (multipliers, floors, ceilings))):
            start = _first_hit(multiplier, floor, ceiling - floor)
            if start is not None and start < _LARGEST_SUM:
                found[:, row], is_open[row] = (start, multiplier, -(start * multiplier - floor >> 32)), False
    return None if is_open.any() else found


def _solved_together(
    layer: Layer, points: np.ndarray, wanted: np.ndarray, nearest: np.ndarray, shift: np.ndarray, gain: np.ndarray
) -> np.ndarray | None:
    """With one scale for the whole layer, the channels of a gain need differ only in their starts, by their biases."""
    biases, found = layer.bias << gain, np.zeros((3, layer.channels), np.int64)
    totals = points + biases[:, None]
    if not layer.has_one_scale or np.abs(totals).max() >= _LARGEST_SUM:
        return None
    for alike in (gain == bits for bits in np.unique(gain)):
        rows = totals[alike].reshape(1, -1), wanted[alike].reshape(1, -1)
        if (solved := _solved(*rows, nearest[alike][:1], shift[alike][:1], layer.limits)) is None:
            return None
        found[:, alike] = solved
    found[0] += biases
    return found


def _sums_at_steps(layer: Layer) -> np.ndarray:
    """For each channel, in order: its least sum, those on either side of each step of its result, and its greatest."""
    levels = np.arange(layer.limits[0] + 1, layer.limits[1] + 1) - layer.zero
    high = (2 * levels - 1 << layer.shift[:, None] - 1).clip(-(2**31), 2**31) + (levels <= 0)
    steps = -((1 << 30) - (high << 31)) // layer.multiplier[:, None]
    steps += steps * layer.multiplier[:, None] < (high << 31) - (1 << 30)
    sides = np.stack([steps - 1, steps], 2).reshape(layer.channels, -1) - layer.bias[:, None]
    least, greatest = (x[:, None] for x in layer.sum_range())
    return np.hstack([least, sides.clip(least, greatest), greatest])


def _offsets(
    points: np.ndarray, wanted: np.ndarray, multipliers: np.ndarray, shifts: np.ndarray, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The half-open range of what may be added to each product for it to shift down to the result that is wanted."""
    gaps = (wanted << 32 + shifts[:, None]) - points * multipliers[:, None]
    floors = gaps.max(1, where=wanted > limits[0], initial=-_FAR)
    ceilings = gaps.min(1, where=wanted < limits[1], initial=_FAR) + (1 << 32 + shifts)
    return np.where(floors == -_FAR, ceilings - 2**32, floors), ceilings


def _first_hit(step: int, floor: int, width: int) -> int | None:
    """The least n for which n * step, modulo 2**32, is one of the `width` numbers from `floor` on."""
    floor %= 2**32
    if width <= 0 or floor == 0 or floor + width > 2**32:
        return 0 if width > 0 else None
    return _first_multiple(step, 2**32, floor, floor + width - 1)


def _first_multiple(step: int, modulus: int, low: int, high: int) -> int | None:
    """The same for 0 < low <= high < modulus. If the steps pass over the range, count the laps, as Euclid would."""
    if step == 0:
        return None
    if (count := -(-low // step)) * step <= high:
        return count
    laps = _first_multiple(modulus % step, step, -high % step, -low % step)
    return None if laps is None else -(-(low + laps * modulus) // step)


def _is_proved(scaling: Scaling, sums: np.ndarray, wanted: np.ndarray) -> bool:
    assert scaling.addend is not None
    has_every_step = np.all((np.diff(wanted) == 0) | (np.diff(sums) == 1))
    totals = (sums << scaling.gain[:, None]) + scaling.start[:, None]
    high = (totals * scaling.multiplier[:, None] >> 32) + scaling.addend[:, None]
    results = np.clip(high >> scaling.shift[:, None], *scaling.layer.limits)
    # The room that is left lets a kernel count from the lower limit.
    return bool(has_every_step and np.abs(high).max() < 3 << 29 and np.array_equal(results, wanted))
