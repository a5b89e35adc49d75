"""What a run of the loop found: its outcomes, how long its rounds took, and whether it would keep up."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from barejax.errors import BarejaxError


@dataclass(frozen=True)
class Backlog:
    """If all the rounds came one period apart, shot after shot."""

    waiting: np.ndarray  # by round: how many earlier ones are unfinished when it arrives
    delays: np.ndarray  # by round: the seconds from its arrival to its correction
    load: float  # the share of the time that the processor works. From 1 up, the backlog grows without end

    @property
    def worst(self) -> int:
        return int(self.waiting.max())

    def __str__(self) -> str:
        verdict = "falls behind without end" if self.load >= 1 else "keeps up"
        return (
            f"load {self.load:.0%}, which {verdict}: {self.waiting.mean():.2f} rounds wait on average and {self.worst} "
            f"at worst, and the longest delay is {self.delays.max() * 1e6:.3g} us"
        )


@dataclass(frozen=True)
class LoopReport:
    """Latencies are in instructions, from a round's arrival to the end of its correction. The host gives None."""

    outcomes: np.ndarray  # by shot: the corrected logical qubits, one a bit
    measurements: np.ndarray  # by shot: all that Stim measured
    rounds: int  # the final readouts included
    overruns: int
    flagged: np.ndarray  # by shot: a GraphDecoder ran out of work or of room, so the outcome is in doubt
    latencies: np.ndarray | None  # by shot and round

    @property
    def mean_latency(self) -> float | None:
        return None if self.latencies is None else round(float(self.latencies.mean()), 1)

    @property
    def worst_latency(self) -> int | None:
        return None if self.latencies is None else int(self.latencies.max())

    def histogram(self, bins: int | Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The counts of rounds and the bins' edges, as from `np.histogram`. By default each bin is twice the last."""
        latencies = self._measured()
        if bins is None:
            low, high = (max(int(x), 1).bit_length() for x in (latencies.min(), latencies.max()))
            bins = [min(int(latencies.min()), 1) << low - 1, *(1 << power for power in range(low, high + 1))]
        return np.histogram(latencies, bins)

    def backlog(self, period: float, clock: float, cycles_per_instruction: float = 1.0) -> Backlog:
        """With a round every `period` seconds, on a core of `clock` Hz."""
        for name, value in (("period", period), ("clock", clock), ("cycles_per_instruction", cycles_per_instruction)):
            if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
                raise BarejaxError(f"{name} must be a positive number, not {value!r}")
        work = self._measured() * cycles_per_instruction / clock
        order, done = np.arange(len(work)), np.cumsum(work)
        arrivals = order * period
        ends = done + np.maximum.accumulate(arrivals - (done - work))  # the second term is the time spent idle
        waiting = order - np.minimum(np.searchsorted(ends, arrivals + period * 1e-6), order)
        return Backlog(waiting, ends - arrivals, float(work.mean() / period))

    def _measured(self) -> np.ndarray:
        if self.latencies is None:
            raise BarejaxError("latencies are counted in QEMU, so they need a processor target")
        return self.latencies.ravel()

    def __str__(self) -> str:
        text = f"{len(self.outcomes):,} shots, {self.rounds:,} rounds, {self.overruns:,} overruns"
        text += f", {self.flagged.sum():,} shots flagged" if self.flagged.any() else ""
        if self.latencies is None:
            return text
        counts, edges = self.histogram()
        rows = [f"  {low:>7,} to {high - 1:>7,}  {count:>9,}" for low, high, count in zip(edges, edges[1:], counts)]
        head = f"{text}, latency {self.mean_latency:.0f} instructions on average and {self.worst_latency} at worst"
        return "\n".join([head, *rows])
