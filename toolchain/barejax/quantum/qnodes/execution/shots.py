"""The shot loop. The circuit appears once, and tables say how each setting turns and reads the qubits."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.errors import Status
from barejax.quantum.qnodes import calls
from barejax.quantum.qnodes.execution.emitter import (
    Emitter,
    Shift,
    measurements,
    postselects,
    rotate,
    slot_qubits,
)
from barejax.quantum.qnodes.execution.indexing import lookup, loop, set_row
from barejax.quantum.qnodes.plan import INVALID_SAMPLE, Plan, Readout
from barejax.transforms.arrays import Flag, Integer, Tensor

MOST_REJECTIONS = 100_000  # in a row. Then a postselection that must succeed counts as a time-out

# By setting, the shots that were tried and kept. Then the sum of each word's signs, and each readout's total.
_Sums = tuple[Array, Array, Array | np.ndarray, list[Array]]
# The shots of this setting that were tried, kept, and rejected in a row. Then the signs and the totals.
_Shots = tuple[Integer, Integer, Integer, Array | np.ndarray, list[Array]]


def estimate(plan: Plan, shots: Array, arguments: Sequence[Tensor], shift: Shift | None = None) -> list[Tensor]:
    order = [word for setting in plan.settings for word in setting.words]
    signs: Array | np.ndarray = np.zeros(len(order), np.int32)
    totals = [_empty_total(readout) for readout in plan.readouts]
    fills = plan.fill_shots and postselects(plan)

    def run_setting(setting: Integer, carry: _Sums) -> _Sums:
        def run_shot(state: _Shots) -> _Shots:
            tried, kept, rejections, signs, totals = state
            valid, bits, values = _shot(plan, setting, tried, arguments, shift)
            signs = _add_signs(plan, setting, signs, bits, valid)
            row = kept if fills else tried
            totals = [
                _add(readout, total, bits, values, row, valid, setting == _setting_of(plan, index))
                for index, (readout, total) in enumerate(zip(plan.readouts, totals))
            ]
            if fills:
                rejections = jnp.where(valid, 0, rejections + 1)
                calls.require(rejections < MOST_REJECTIONS, Status.QPU_TIMEOUT)
            return tried + 1, kept + jnp.asarray(valid, np.int32), rejections, signs, totals

        tries, keeps, signs, totals = carry
        start: _Shots = (np.int32(0), np.int32(0), np.int32(0), signs, totals)
        tried, kept, _, signs, totals = lax.while_loop(lambda state: state[int(fills)] < shots, run_shot, start)
        if postselects(plan):
            tries, keeps = tries.at[setting].set(tried), keeps.at[setting].set(kept)
        return tries, keeps, signs, totals

    tallies = jnp.zeros(len(plan.settings) if postselects(plan) else 0, np.int32)
    nothing: _Sums = tallies, tallies, signs, totals
    tries, keeps, signs, totals = loop(0, len(plan.settings), run_setting, nothing)

    # Each setting has its own rejections. Scale its means so that one share of kept shots normalises them all.
    share = keeps.sum().astype(np.float32) / tries.sum().astype(np.float32) if postselects(plan) else np.float32(1)

    def mean(total: Array, setting: int | np.ndarray) -> Array:
        if postselects(plan):
            return jnp.where(share == 0, 0, total.astype(np.float32) / keeps[setting].astype(np.float32) * share)
        return total.astype(np.float32) / jnp.asarray(shots, np.float32)

    word_settings = np.array([index for index, setting in enumerate(plan.settings) for _ in setting.words], np.int32)
    means = mean(jnp.asarray(signs), word_settings)
    results: list[Tensor] = [share, means if order == sorted(order) else means[np.argsort(order)]]
    for index, (readout, total) in enumerate(zip(plan.readouts, totals)):
        if readout.kind == "mean":
            total = total[0]
        results.append(mean(total, _setting_of(plan, index)) if readout.is_linear else total.astype(readout.dtype))
    return results


def add_precisely(total: Array, term: ArrayLike) -> Array:
    """Kahan's sum: total[0] is the sum, and total[1] what rounding added to it."""
    term = term - total[1]
    rough = total[0] + term
    return jnp.stack([rough, (rough - total[0]) - term])


def _empty_total(readout: Readout) -> Array:
    if readout.kind == "mean":
        return jnp.zeros((2, *readout.shape), np.float32)
    return jnp.zeros(readout.shape, readout.dtype if readout.kind == "samples" else np.int32)


def _setting_of(plan: Plan, readout: int) -> int:
    return next(index for index, setting in enumerate(plan.settings) if readout in setting.readouts)


def _span(plan: Plan, field: str, setting: Integer) -> tuple[list[Any], Integer, Integer]:
    """The settings' lists end to end, and where this setting's starts and stops."""
    lists = [getattr(each, field) for each in plan.settings]
    edges = np.cumsum([0, *map(len, lists)])
    return [item for items in lists for item in items], lookup(edges, setting), lookup(edges[1:], setting)


def _shot(
    plan: Plan, setting: Integer, tried: Integer, arguments: Sequence[Tensor], shift: Shift | None
) -> tuple[Flag, Array, list[Tensor]]:
    """Returns whether the shot is kept, its bits by slot in 32-bit words, and the circuit's values."""

    def prepare() -> tuple[Flag, Array | np.ndarray, list[Tensor]]:
        calls.begin(plan.qubits)
        start = np.True_ if postselects(plan) else None
        outputs, valid = Emitter(plan, shift).walk(plan.body, arguments, start)
        qubits = slot_qubits(plan, outputs)
        rotations, first, last = _span(plan, "rotations", setting)
        rotate(rotations, qubits, first, last)
        return True if valid is None else valid, qubits, outputs[plan.computed_wires :]

    if measurements(plan) or plan.circuit.outvars:
        valid, qubits, values = prepare()
    else:
        valid, qubits, values = True, slot_qubits(plan, []), []
        replayed = lax.cond(tried > 0, calls.replay, lambda: np.int32(0))
        lax.cond(replayed == 0, lambda: prepare() and None, lambda: None)

    slots, first, last = _span(plan, "slots", setting)
    bits = jnp.zeros(-(-len(plan.wires) // 32), np.uint32)

    def read(index: Integer, bits: Array) -> Array:
        slot = lookup(slots, index)
        bit = calls.read(lookup(qubits, slot)).astype(np.uint32) << (slot & 31).astype(np.uint32)
        return bits | jnp.where(np.arange(len(bits), dtype=np.int32) == slot >> 5, bit, np.uint32(0))

    if slots:
        loop(first, last, lambda index, _: calls.measure(lookup(qubits, lookup(slots, index))), None)
        bits = loop(first, last, read, bits)
    calls.end()
    return valid, bits, values


def _add_signs(plan: Plan, setting: Integer, signs: Array | np.ndarray, bits: Array, valid: Flag) -> Array | np.ndarray:
    words, first, last = _span(plan, "words", setting)
    masks = np.zeros((len(words), len(bits)), np.uint32)
    for row, word in enumerate(words):
        for slot, _ in plan.words[word]:
            masks[row, slot >> 5] |= 1 << (slot & 31)

    def add(row: Integer, signs: Array) -> Array:
        ones = lax.population_count(bits & lookup(masks, row, np.uint32)).astype(np.int32).sum(dtype=np.int32)
        return _increment(signs, row, jnp.where(valid, 1 - 2 * (ones & 1), 0))

    return loop(first, last, add, jnp.asarray(signs)) if words else signs


def _increment(array: Array, index: Integer, amount: ArrayLike) -> Array:
    return set_row(array, index, lookup(array, index) + jnp.asarray(amount, np.int32))


def _add(
    readout: Readout, total: Array, bits: Array, values: Sequence[Any], row: Integer, valid: Flag, active: Flag
) -> Array:
    if readout.value is not None:
        seen = index = values[readout.value]
    else:
        slots = np.array(readout.slots, np.uint32)
        words = bits[0] if len(bits) == 1 else bits[slots >> 5]
        seen = (words >> (slots & 31) & 1).astype(np.int32)
        index = (seen << np.arange(len(slots), dtype=np.int32)[::-1] % 32).sum(dtype=np.int32)
    if readout.kind == "mean":
        return add_precisely(total, jnp.where(valid & active, seen.astype(np.float32), 0))
    if readout.kind != "samples":
        return _increment(total, index, valid & active)

    if readout.eigenvalues is not None:
        seen = lookup(readout.eigenvalues, index, readout.dtype)
    seen = jnp.asarray(seen, readout.dtype)
    if valid is not True and readout.dtype.kind in "if" and readout.dtype.itemsize >= 4:
        seen = jnp.where(valid, seen, np.asarray(INVALID_SAMPLE, readout.dtype))
    if active is not True:
        seen = jnp.where(active, seen, lookup(total, row, readout.dtype))
    return set_row(total, row, seen)
