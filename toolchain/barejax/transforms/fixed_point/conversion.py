"""Turn a float function into an integer one that the ordinary pipeline compiles."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array
from jax.extend import core
from numpy.typing import ArrayLike

from barejax.errors import CompileError
from barejax.registry import Target
from barejax.support.jax_internals import enable_x64
from barejax.support.names import c_names
from barejax.support.signature import Leaf, Signature
from barejax.transforms.arrays import Tensor
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point import ports
from barejax.transforms.fixed_point.calibration import QUICKLY, calibrate, run_samples, stack_samples, values_of
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.emitter import EVERY_VALUE, Emitter, Record
from barejax.transforms.fixed_point.formats import Formats
from barejax.transforms.fixed_point.losses import find_losses
from barejax.transforms.fixed_point.recursion import find_recursion, is_inexact
from barejax.transforms.fixed_point.report import FixedPointReport, ResultError, TensorFormat
from barejax.transforms.fixed_point.rewrites import simplified
from barejax.transforms.fixed_point.rules import RULES, check_supported
from barejax.transforms.fixed_point.tally import Tally
from barejax.transforms.inliner import Body, Value

WORD_LENGTHS = range(4, 33)
_POOR_SNR_DB = 20  # draws a warning
_DB_PER_BIT = 6.02
_USUAL_LOSS_BITS = 7  # to headroom, to peaks and to a few roundings; a recursion that loses more gets longer words


def convert(
    jaxpr: core.ClosedJaxpr,
    signature: Signature,
    word_length: object,
    calibration: Sequence[Sequence[ArrayLike]] | None,
    target: Target | None = None,
    counts: bool = False,
) -> FixedPoint:
    """`jaxpr` maps `signature.inputs` to `signature.results`. Each calibration sample has an array for each input."""
    if not isinstance(word_length, numbers.Integral) or word_length not in WORD_LENGTHS:
        raise CompileError(f"fixed_point is a word length from 4 to 32 bits, not {word_length!r}")
    if signature.dimensions:
        raise CompileError("fixed_point needs static shapes, so it cannot go with variants or bounds")
    if not signature.inputs:
        raise CompileError("fixed_point needs a function that has inputs to calibrate with")
    if calibration is None or not len(calibration):
        raise CompileError(
            "fixed_point needs calibration inputs, from which each tensor gets its binary point, and there are none\n"
            "  try: calibration=[(x0,), (x1,), ...], a list of argument tuples like those the hardware will see"
        )
    program = simplified(jaxpr)
    check_supported(program)
    if not any(is_inexact(value) for value, _ in values_of(program)):
        raise CompileError("fixed_point is for float functions, and this one computes only with integers")
    path = Datapath.of(target, int(word_length)) if target else Datapath(int(word_length))
    samples = stack_samples(signature, calibration)
    with enable_x64():
        return FixedPoint(program, signature, path, samples, counts)


@dataclass
class _Attempt:
    """One choice of formats, and how it did on the calibration samples."""

    formats: Formats
    signature: Signature
    record: Record
    saturated: Tally
    errors: list[ResultError]

    @property
    def snr_db(self) -> float:
        return min((error.snr_db for error in self.errors), default=math.inf)


class FixedPoint:
    """`function` has the ports in `signature`. It may compute with int64, so trace and lower it with x64 on."""

    def __init__(
        self, program: Body, original: Signature, path: Datapath, samples: list[np.ndarray], counts: bool
    ) -> None:
        self._program, self.original, self.samples, self._counts = program, original, samples, counts
        self.saturated: int | None = None  # in the last call, if the program counts them
        for value, leaf in zip(program.inputs, original.inputs):
            value.name = leaf.name
        # A state leaves in the format that it came in.
        states = [value for value, leaf in zip(program.inputs, original.inputs) if leaf.is_state]
        outputs = [Value(leaf, name=leaf.name) for leaf in original.outputs]
        self._results, recursion = states + outputs, find_recursion(program, states)
        ranges, self._expected = calibrate(
            program, self._results, {*program.inputs, *recursion.values}, samples, original
        )
        self._check_results()
        for variable, state in recursion.carried_states.items():
            ranges.share(state, variable)

        formats = Formats(path, ranges, recursion, program.inputs, states, outputs, recursion.delicate)
        best = self._attempt(formats)
        is_poor = best.snr_db < _DB_PER_BIT * (min(path.bits, 24) - _USUAL_LOSS_BITS)
        if is_poor and recursion.multiplied != recursion.delicate:
            wider = self._attempt(replace(formats, widened=recursion.multiplied))
            best = wider if wider.snr_db > best.snr_db + _DB_PER_BIT else best
        self._formats, self.signature = best.formats, best.signature
        if counts:
            name = c_names([*(leaf.name for leaf in original.inputs + original.outputs), "saturated"])[-1]
            self.signature = replace(self.signature, outputs=(*self.signature.outputs, Leaf(name, (), np.dtype("i4"))))
        self._jitted = jax.jit(self.function, compiler_options=QUICKLY)
        self.report = self._report(best)
        self._warn(best)

    def function(self, *arguments: Array) -> list[Tensor]:
        emitter = Emitter(RULES, self._formats, {EVERY_VALUE: jax.numpy.int32(0)} if self._counts else {})
        results = self._run(emitter, arguments)
        return [*results, *emitter.state.values()]

    def evaluate(self, *arguments: np.ndarray) -> list[np.ndarray]:
        """What XLA computes for `function`."""
        with enable_x64():
            return jax.device_get(self._jitted(*arguments))

    def to_integers(self, inputs: Sequence[ArrayLike], warn: bool = True) -> list[np.ndarray]:
        """What the ports receive for these inputs of the float function."""
        return [ports.to_integers(leaf, value, warn) for leaf, value in zip(self.signature.inputs, inputs)]

    def state_to_integers(self, state: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [ports.to_integers(leaf, value, True) for leaf, value in zip(self.signature.states, state)]

    def to_floats(self, results: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The results of the float function, which has no count of saturation."""
        if self._counts:
            self.saturated = int(np.sum(results[-1]))
        triples = zip(self.signature.results, self.original.results, results)
        return [np.asarray(ports.to_reals(leaf, original, x), original.dtype) for leaf, original, x in triples]

    def _run(self, emitter: Emitter, arguments: Sequence[Array]) -> list[Tensor]:
        values = emitter.unpack_all(self._program.inputs, arguments)
        for index, (value, x) in enumerate(zip(self._program.inputs, values)):
            if isinstance(x, fx.Fixed):  # its C type may hold more than a word
                low, high = map(np.asarray, fx.word_limits(8 * x.data.dtype.itemsize))
                values[index] = fx.clip(replace(x, low=low, high=high), x.low, x.high, emitter.noting(value))
        return emitter.run(self._program, values, self._results)

    def _leaves(self, formats: Formats, leaves: Sequence[Leaf], values: Sequence[Value]) -> tuple[Leaf, ...]:
        return tuple(ports.port(x, formats.held(value)) if is_inexact(value) else x for x, value in zip(leaves, values))

    def _walk(self, formats: Formats) -> Record:
        emitter, leaves = Emitter(RULES, formats, {}), self._leaves(formats, self.original.inputs, self._program.inputs)
        jax.eval_shape(lambda *xs: self._run(emitter, xs), *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves))
        return emitter.record

    def _attempt(self, formats: Formats) -> _Attempt:
        if formats.states or formats.recursion.values:
            formats = replace(formats, limits=self._walk(replace(formats, is_probing=True)).sizes)
        record = self._walk(formats)
        inputs = self._leaves(formats, self.original.inputs, self._program.inputs)
        outputs = self._leaves(formats, self.original.outputs, self._results[len(self.original.states) :])
        signature = replace(self.original, inputs=inputs, outputs=outputs)

        def step(tally: Tally, arguments: list[Array]) -> tuple[Tally, list[Tensor]]:
            emitter = Emitter(RULES, formats, tally)
            results = self._run(emitter, arguments)
            return emitter.state, results

        start: Tally = {value.number: np.int64(0) for value in record.saturated}
        integers = [ports.to_integers(leaf, column, False) for leaf, column in zip(inputs, self.samples)]
        saturated, results = run_samples(self._program, step, start, integers, self.original)
        reals = map(ports.to_reals, signature.results, self.original.results, results)
        return _Attempt(
            formats, signature, record, saturated, list(map(_error, signature.results, reals, self._expected))
        )

    def _check_results(self) -> None:
        for leaf, expected in zip(self.original.results, self._expected):
            if not np.isfinite(expected).all():
                index = int(np.argwhere(~np.isfinite(expected))[0, 0])
                turn, index = divmod(index, len(self.samples[0]))
                raise CompileError(
                    f"for calibration[{index}]{', with the state that the samples before it left' * turn}, "
                    f"{leaf.name} is NaN or infinite, which fixed point cannot be"
                )

    def _report(self, attempt: _Attempt) -> FixedPointReport:
        formats, record = attempt.formats, attempt.record
        forms = {value: formats.held(value) for value in self._program.inputs + self._results if is_inexact(value)}
        rows = []
        for value, form in {**forms, **record.formats, **forms}.items():
            if value.is_constant and np.unique(value.evaluate()).size < 2:
                continue
            name = f"{value.name or value.producer and value.producer.name}[{','.join(map(str, value.shape))}]"
            largest = float(np.abs(value.evaluate()).max()) if value.is_constant else formats.ranges.peak(value)
            coarsest, finest, count = (
                int(form.fraction.min()),
                int(form.fraction.max()),
                attempt.saturated.get(value.number, 0),
            )
            source = "" if value in forms else str(value.location or "")
            rows.append(TensorFormat(name, source, form.bits - coarsest, coarsest, largest, int(count), finest))
        fractions = record.fractions | {value: form.fraction for value, form in forms.items()}
        losses = find_losses(self._program, self._results, fractions, formats.base.bits, self.samples, self.original)
        return FixedPointReport(formats.base.bits, len(self.samples[0]), tuple(rows), tuple(attempt.errors), losses)

    def _warn(self, attempt: _Attempt) -> None:
        ranges, bits = attempt.formats.ranges, attempt.formats.base.bits
        for value in self._program.inputs:
            if is_inexact(value) and value.users and 0 not in value.shape and not ranges.peak(value):
                ports.warn(f"{value.name} is zero in every calibration sample, so its range is taken to be -1 to 1")
        for location, threshold in dict.fromkeys((node.location, x) for node, x in attempt.record.unreachable):
            ports.warn(
                f"the value that is compared with {threshold:g} at {location} cannot get that far in fixed point\n"
                "  try: calibration inputs that reach it"
            )
        for error in attempt.errors:
            if error.snr_db < _POOR_SNR_DB:
                ports.warn(
                    f"at {bits} bits, {error.name} has an RMS error of {error.rms:.3g}, and a signal-to-noise ratio of "
                    f"{error.snr_db:.0f} dB\n  try: a longer word; the report shows the line that loses most"
                )


def _error(leaf: Leaf, got: np.ndarray, expected: np.ndarray) -> ResultError:
    expected = expected.astype(np.complex128)
    difference = np.abs(got - expected)
    rms, size = (float(np.sqrt(np.square(x).sum() / max(x.size, 1))) for x in (difference, np.abs(expected)))
    snr_db = math.inf if not rms else 20 * math.log10(size / rms) if size else -math.inf
    return ResultError(leaf.name, float(difference.max(initial=0)), rms, snr_db)
