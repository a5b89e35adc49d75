"""Run a program on its samples and compare the results with the reference."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from barejax.cli.progress import progress, remark
from barejax.errors import CompileError, RunError

if TYPE_CHECKING:
    import numpy as np

    from barejax.deploy.reporting.comparison import Difference
    from barejax.driver.inputs.examples import Samples
    from barejax.driver.program import Program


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
class Check:
    place: str  # such as "in QEMU"
    reference: str | None
    samples: int
    failures: int
    differences: list[Difference]
    results: dict[str, list[np.ndarray]]  # for each result, its value in each sample

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def text(self) -> str:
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
    def data(self) -> dict[str, Any]:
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
        }


def _arrays(tree: Any) -> list[np.ndarray]:
    import numpy as np

    from barejax.frontends.calling import Tree, without_key_type

    return [np.asarray(without_key_type(leaf)) for leaf in Tree.split(tree)[1]]


def _recorded(samples: Samples, number: int, like: list[np.ndarray]) -> np.ndarray:
    assert samples.expected is not None
    if len(like) != 1 or samples.expected.size != len(samples.leaves) * like[0].size:
        raise CompileError(
            f"the array 'outputs' has the shape {list(samples.expected.shape)}, and the program gives "
            f"{len(samples.leaves):,} sample(s) of {', '.join(str(list(array.shape)) for array in like)}"
        )
    return samples.expected.reshape(-1, *like[0].shape)[number, ...]


def check(
    program: Program,
    samples: Samples,
    arguments: Namespace,
    call: Callable[..., Any] | None = None,
    place: str | None = None,
) -> Check:
    """`call` stands in for `program(...)`, and `place` says where it runs, as in "on /dev/ttyACM0"."""
    from barejax.deploy.reporting.comparison import Difference, Tolerance
    from barejax.frontends.calling import Tree

    for note in samples.notes:
        remark("note", note)
    if samples.drawn:
        remark("note", f"drew random values for {', '.join(samples.drawn)}")
    signature = program.library.signature
    place = place or ("on the host" if program.library.target.is_host else "in QEMU")
    reference = None if program.is_random else program.reference
    rtol = arguments.rtol
    if rtol is None and arguments.fixed_point:
        rtol = 2 ** (-arguments.fixed_point / 3)
    first = 0 if samples.expected is None else len(signature.states)
    names = [leaf.name for leaf in (*(signature.inputs[index] for index in samples.states), *signature.outputs)]
    differences = [Difference(name) for name in names[first:]]
    results: dict[str, list[np.ndarray]] = {name: [] for name in names}
    failures = 0
    state: dict[int, Any] = {}
    with progress(f"Running {place}") as shown:
        for number, leaves in enumerate(samples.leaves):
            values = samples.arguments([state.get(index, leaf) for index, leaf in enumerate(leaves)])
            try:
                tree = (call or program)(*values)
            except RunError as error:
                raise (
                    RunError(f"sample {number}: {error}", error.status) if len(samples.leaves) > 1 else error
                ) from None
            found = _arrays(tree)
            state = dict(zip(samples.carried, Tree.split(tree)[1]))
            for name, array in zip(results, found, strict=True):
                results[name].append(array)
            if samples.expected is not None:
                wanted = [_recorded(samples, number, found[first:])]
            elif reference:
                wanted = _arrays(reference(*values))
            else:
                continue
            compared = zip(differences, found[first:], wanted, strict=True)
            verdicts = [d.add(number, ours, theirs, Tolerance(rtol, arguments.atol)) for d, ours, theirs in compared]
            failures += not all(verdicts)
            shown.activity = f"Running {place}: {number + 1:,} of {len(samples.leaves):,} samples"
    compared_with = "the recorded outputs" if samples.expected is not None else "JAX" if reference else None
    return Check(place, compared_with, len(samples.leaves), failures, differences, results)
