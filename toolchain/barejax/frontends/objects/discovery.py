"""Find the state: trace each method, make fields of what changed, and trace again until nothing more does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from barejax.errors import CompileError
from barejax.frontends.objects import attributes
from barejax.frontends.objects.aliases import is_written, refuse_shared_arrays, refuse_shared_with_globals, sharing
from barejax.frontends.objects.attributes import ABSENT, Contents, Path, Row, text
from barejax.frontends.objects.fields import Field, cases, describe
from barejax.frontends.objects.model import Model, Phase, Run
from barejax.frontends.python import converting, needs_conversion

if TYPE_CHECKING:
    import jax

MOST_PHASES = 65

# Traces a function of the state and a method's arguments, and gives a way to get its code, for comparing.
Tracer = Callable[[str, Model, Callable[..., object]], Callable[[], str]]


@dataclass(frozen=True)
class Discovery:
    model: Model
    groups: Mapping[str, list[list[Phase]]]  # for each method, the phases in which it does the same
    errors: Mapping[str, Mapping[Phase, CompileError]]  # and those in which it raises


class _Round:
    """Visits every phase that the methods can reach, unless it first finds that the fields must change."""

    def __init__(self, model: Model, shared: set[tuple[Path, Path]]) -> None:
        self.model, self.fields = model, {field.path: field for field in model.fields}
        self.phases = dict.fromkeys(model.phases(model.initial))
        self.written: set[Path] = set()
        self.shared = set(shared)
        self._returns: dict[str, bool] = {}

    @property
    def is_outdated(self) -> bool:
        return self.fields != {field.path: field for field in self.model.fields}

    def visit(
        self, method: str, phase: Phase, state: Sequence[jax.Array], *arguments: object
    ) -> tuple[list[jax.Array], object] | None:
        run = self.model.trace(method, phase, state, arguments)
        self._note(self.model.changes(run.after), run)
        if self.is_outdated:
            return None
        self.phases |= dict.fromkeys(itertools.islice(self.model.phases(run.after), MOST_PHASES + 1))
        self.written |= {path for path in run.given if is_written(run, path)}
        self.shared |= set(sharing(run.after, list(run.given)))
        if self._returns.setdefault(method, run.result is not None) != (run.result is not None):
            raise CompileError(
                f"{method} returns None in some states, and a value in others\n  try: return a flag and a value"
            )
        return self.model.traced_arrays(run, state), run.result

    def _note(self, changes: Contents, run: Run) -> None:
        for path, value in [(at, case) for at, held in changes.items() for case in cases(held)]:
            initial = self.model.initial.get(path, ABSENT)
            if outer := next((path[:end] for end in range(len(path)) if path[:end] in changes), None):
                was = describe(self.model.initial.get(outer, ABSENT))
                raise CompileError(
                    f"{text(outer)} is {was} at first, and later holds {text(path)}; or the other way round\n"
                    "  try: fill it in __init__ with items like those that it will hold"
                )
            field = (self.fields.get(path) or Field(path).widened(initial, initial)).widened(value, initial)
            if field.row and not field.row.maxlen and field.capacity > self.fields.get(path, field).capacity:
                field = replace(field, capacity=2 * field.capacity)  # so that a list which grows costs few rounds
            if field.is_parameter and (
                value is not run.given.get(path) and not isinstance(value, Row) or is_written(run, path)
            ):
                field = replace(field, is_parameter=False)
            self.fields[path] = field


def _too_many_phases(model: Model, phases: Sequence[Phase]) -> CompileError:
    counts = [len(set(forms)) for forms in zip(*phases)]
    field = model.fields[counts.index(max(counts))]
    if field.row and field.row.maxlen:
        what, advice = "fills up", f"start it full, as in deque([0.0] * {field.row.maxlen}, maxlen={field.row.maxlen})"
    elif field.row:
        what, advice = "keeps growing", "a full deque with a maxlen, or an array and an index"
    else:
        what, advice = "has no value at first", "give it one in __init__"
    return CompileError(
        f"{text(field.path)} {what}, and each length or None needs code of its own: there are over {MOST_PHASES} cases"
        f"\n  try: {advice}"
    )


def discover(model: Model, subject: object, methods: Sequence[str], trace: Tracer) -> Discovery:
    """A method that fails while other attributes are still taken for constants gets another try."""
    held = attributes.contents(subject, model.split)  # a copy has lost the views
    while True:
        with converting():
            visits = _Round(model, set(sharing(held, [field.path for field in model.fields])))
        codes: dict[str, dict[Phase, Callable[[], str]]] = {method: {} for method in methods}
        errors: dict[str, dict[Phase, CompileError]] = {method: {} for method in methods}
        for number in itertools.takewhile(lambda n, visits=visits: n < len(visits.phases), itertools.count()):  # type: ignore[misc]
            if len(visits.phases) > MOST_PHASES:
                raise _too_many_phases(model, list(visits.phases))
            phase = list(visits.phases)[number]
            for method in methods:
                try:
                    codes[method][phase] = trace(
                        method, model, lambda *a, v=visits, m=method, p=phase: v.visit(m, p, *a)
                    )
                except CompileError as error:
                    errors[method][phase] = error
            if visits.is_outdated:
                break
        if not visits.is_outdated:
            break
        model = model.with_fields(visits.fields)
    for method, failed in errors.items():
        for failure in failed.values():
            if not codes[method] or not _is_pythons(failure):
                raise failure
    refuse_shared_arrays(visits.shared, visits.written)
    refuse_shared_with_globals(subject, list(visits.fields), visits.written)
    longest = [max(forms) for forms in zip(*visits.phases)]
    fields = tuple(replace(field, capacity=n) if field.row else field for field, n in zip(model.fields, longest))
    return Discovery(replace(model, fields=fields), {method: _groups(found) for method, found in codes.items()}, errors)


def _is_pythons(error: CompileError) -> bool:
    """Whether CPython would raise it too, as it does for the mean of a window that is still empty."""
    return error.__cause__ is not None and type(error) is CompileError and not needs_conversion(error.__cause__)


def _groups(codes: Mapping[Phase, Callable[[], str]]) -> list[list[Phase]]:
    groups: dict[str, list[Phase]] = {}
    for phase, code in codes.items():
        groups.setdefault(code() if len(codes) > 1 else "", []).append(phase)
    return list(groups.values())
