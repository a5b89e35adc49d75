"""Run a program on its samples and compare the results with the reference."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import dataclass
from typing import TYPE_CHECKING

from barejax.cli.progress import progress, remark

if TYPE_CHECKING:
    import numpy as np

    from barejax.deploy.reporting.comparison import Difference
    from barejax.deploy.run.instance import Call
    from barejax.driver.inputs.examples import Samples
    from barejax.driver.program import Program
    from barejax.driver.replay import Step


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a tolerance such as 1e-4")


def add_check_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("comparison")
    group.add_argument("--rtol", type=_tolerance, help="default: 1e-4 for float32, and 0 for integers")
    group.add_argument("--atol", type=_tolerance, help="default: rtol times the largest magnitude in the result")


@dataclass(frozen=True)
class NotFinite:
    """The first result that is NaN or infinite."""

    sample: int
    name: str
    index: list[int]
    value: str
    inputs: list[str]  # those of the same call that were not finite either

    def __str__(self) -> str:
        element = "".join(f"[{i}]" for i in self.index)
        cause = f"the input {self.inputs[0]} is not finite either" if self.inputs else "--checks nan names the line"
        return f"First not finite in sample {self.sample}: {self.name}{element} is {self.value}; {cause}."


@dataclass(frozen=True)
class Check:
    place: str  # such as "in QEMU"
    reference: str | None
    samples: int
    failures: int
    differences: list[Difference]
    results: dict[str, list[np.ndarray]]  # for each result, its value in each sample
    wanted: dict[str, list[np.ndarray]]  # the same of the reference
    not_finite: NotFinite | None
    saturated: int | None = None  # in all the samples, if the program counts them

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def text(self) -> str:
        counted = "" if self.saturated is None else f"\nValues that saturated: {self.saturated:,}"
        return self._verdict + counted + (f"\n{self.not_finite}" if self.not_finite else "")

    @property
    def _verdict(self) -> str:
        ran = f"Ran {self.samples:,} sample{'s' * (self.samples != 1)} {self.place}"
        if not self.reference:
            return f"{ran}. There is no reference to compare with."
        verdict = "agrees with" if self.passed else f"{self.failures:,} DIFFER{'S' * (self.failures == 1)} from"
        lines = [f"{ran}: {verdict} {self.reference}."]
        width = max((len(difference.name) for difference in self.differences), default=0)
        for d in self.differences:
            error = f"largest error {d.largest_error:.2g}" if d.largest_error else "exact"
            error += f" in sample {d.worst_sample}" if d.largest_error and self.samples > 1 else ""
            failure = f"{d.values_outside:,} of {d.values:,} values past the tolerance; {d.name} {d.first_failure}"
            lines.append(f"  {d.name:<{width}}  {failure if d.first_failure else error}")
        return "\n".join(lines)

    @property
    def data(self) -> dict[str, object]:
        errors = [
            vars(d) | {"largest_error": d.largest_error if math.isfinite(d.largest_error) else None}
            for d in self.differences
        ]
        return {
            "passed": self.passed if self.reference else None,
            "ran": self.place,
            "reference": self.reference,
            "samples": self.samples,
            "failed_samples": self.failures,
            "errors": errors if self.reference else [],
            "saturated": self.saturated,
            "not_finite": self.not_finite and vars(self.not_finite),
        }


def _not_finite(program: Program, step: Step) -> NotFinite | None:
    import numpy as np

    for name, array in step.found.items():
        if not np.isfinite(array).all():
            index = np.unravel_index(np.isfinite(array).argmin(), array.shape)
            leaves = zip(program.library.signature.entries[step.entry].inputs, step.inputs)
            inputs = [leaf.name for leaf, given in leaves if not np.isfinite(given).all()]
            return NotFinite(step.sample, name, list(map(int, index)), str(array[index]), inputs)
    return None


def check(
    program: Program, samples: Samples, arguments: Namespace, call: Call | None = None, place: str | None = None
) -> Check:
    """`call` stands in for the program's own runner, and `place` says where it runs, as in "on /dev/ttyACM0"."""
    from barejax.deploy.reporting.comparison import Difference, Tolerance
    from barejax.driver.replay import reference_name, replay

    for note in samples.notes:
        remark("note", note)
    if samples.drawn:
        remark("note", f"drew random values for {', '.join(samples.drawn)}")
    place = place or ("in simulation" if program.library.simulator else None)
    place = place or ("on the host" if program.library.target.is_host else "in QEMU")
    rtol = arguments.rtol
    if rtol is None and arguments.fixed_point:
        rtol = 2 ** (-arguments.fixed_point / 3)
    tolerance, count = Tolerance(rtol, arguments.atol), len(samples.leaves)
    differences: dict[str, Difference] = {}
    found: dict[str, list[np.ndarray]] = {}
    wanted: dict[str, list[np.ndarray]] = {}
    failed, not_finite, saturated = set(), None, None
    with progress(f"Running {place}") as shown:
        for step in replay(program, samples, call):
            for series, values in ((found, step.found), (wanted, step.wanted)):
                for name, array in values.items():  # of an object's state, what the sample's last method leaves
                    series.setdefault(name, [])[step.sample :] = [array]
            for name, array in step.wanted.items():
                if not differences.setdefault(name, Difference(name)).add(
                    step.sample, step.found[name], array, tolerance
                ):
                    failed.add(step.sample)
            saturated = None if program.saturated is None else (saturated or 0) + program.saturated
            not_finite = not_finite or _not_finite(program, step)
            shown.activity = f"Running {place}: {step.sample + 1:,} of {count:,} samples"
    reference = reference_name(program, samples)
    return Check(place, reference, count, len(failed), list(differences.values()), found, wanted, not_finite, saturated)
