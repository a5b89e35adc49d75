"""Find the state: trace each method, make fields of what changed, and trace again until nothing more does."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from barejax.errors import CompileError
from barejax.frontends.objects import attributes
from barejax.frontends.objects.attributes import ABSENT, Contents, Path, Row, text
from barejax.frontends.objects.fields import Field, cases, describe
from barejax.frontends.objects.model import Model, Phase, Run
from barejax.frontends.objects.numbers import identity, is_number, is_plain, shape_of
from barejax.frontends.python import converting, may_share, needs_conversion

MOST_PHASES = 65

# Traces a function of the state and a method's arguments, and gives a way to get its code, for comparing.
Tracer = Callable[[str, Model, Callable[..., Any]], Callable[[], str]]


@dataclass(frozen=True)
class Discovery:
    model: Model
    groups: Mapping[str, list[list[Phase]]]  # for each method, the phases in which it does the same
    errors: Mapping[str, Mapping[Phase, CompileError]]  # and those in which it raises


def _is_annotated_float(owner: Any, name: Any) -> bool:
    """`Pid(kp=2)` still means a gain, if the class says so."""
    hints = [vars(kind).get("__annotations__", {}).get(name) for kind in type(owner).__mro__]
    with contextlib.suppress(TypeError, ValueError, KeyError):
        parameter = inspect.signature(type(owner)).parameters[name]
        hints += [parameter.annotation, type(parameter.default)]
    return float in hints or "float" in hints


def with_parameters(model: Model, names: Sequence[str]) -> Model:
    """A name may be a path such as loop.kp. That of a nested object takes in all its numbers."""
    fields: dict[Path, Field] = {}
    spelt = {path: ".".join(map(str, path)) for path in model.initial}
    for name in names:
        prefix = str(name).replace("[", ".").replace("]", "")
        found = {path: model.initial[path] for path in spelt if f"{spelt[path]}.".startswith(f"{prefix}.")}
        numbers = {path: x for path, x in found.items() if is_number(x) or isinstance(x, Row) and x.items}
        if not found:
            known = ", ".join(dict.fromkeys(str(path[0]) for path in spelt if path)) or "none"
            raise CompileError(f"parameters names {name!r}, which the object does not have; its attributes: {known}")
        if not numbers:
            raise CompileError(
                f"the parameter {name} is {describe(next(iter(found.values())))}, not a number or an array"
            )
        is_part = any(spelt[path] != prefix for path in numbers)
        for path, value in numbers.items():
            is_gain = type(value) is int and _is_annotated_float(attributes.at(model.template, path[:-1]), path[-1])
            if (
                is_part
                and not is_gain
                and (isinstance(value, int) or not is_plain(value) and not isinstance(value, Row))
            ):
                continue  # in a whole model, these are sizes and switches
            field = Field(path, is_parameter=True).widened(value, value)
            fields[path] = field.widened(float(value), value) if is_gain else field
    return _with_fields(model, fields)


def _with_fields(model: Model, fields: Mapping[Path, Field]) -> Model:
    """In the object's own order, with each nested object's together."""
    ranks: dict[Path, int] = {}
    for path in (*model.initial, *fields):
        for end in range(1, len(path) + 1):
            ranks.setdefault(path[:end], len(ranks))
    paths = sorted(fields, key=lambda path: [ranks[path[:end]] for end in range(1, len(path) + 1)])
    return replace(model, fields=tuple(fields[path] for path in paths))


def _is_written(run: Run, path: Path) -> bool:
    """Whether the array that the field held was changed in place."""
    value, entered = run.given[path], run.entered[path] or ()
    return any(identity(x) is not old for x, old in zip(value.items if isinstance(value, Row) else [value], entered))


def _sharing(contents: Contents, paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each of `paths` whose array is also another attribute's, or another item's."""
    arrays = [
        (path, x)
        for path, held in contents.items()
        for value in cases(held)
        for x in (value.items if isinstance(value, Row) else [value])
        if shape_of(x)
    ]
    for i, (path, array) in enumerate(arrays):
        if path in paths:
            yield from ((path, other) for j, (other, x) in enumerate(arrays) if i != j and may_share(array, x))


class _Round:
    """Visits every phase that the methods can reach, unless it first finds that the fields must change."""

    def __init__(self, model: Model, shared: set[tuple[Path, Path]]) -> None:
        self.model, self.fields = model, {field.path: field for field in model.fields}
        self.phases = dict.fromkeys(model.phases(model.initial))
        self.written: set[Path] = set()
        self.shared = set(shared)

    @property
    def is_outdated(self) -> bool:
        return self.fields != {field.path: field for field in self.model.fields}

    def visit(self, method: str, phase: Phase, state: Sequence[Any], *arguments: Any) -> Any:
        run = self.model.trace(method, phase, state, arguments)
        self._note(self.model.changes(run.after), run)
        if self.is_outdated:
            return None
        self.phases |= dict.fromkeys(itertools.islice(self.model.phases(run.after), MOST_PHASES + 1))
        self.written |= {path for path in run.given if _is_written(run, path)}
        self.shared |= set(_sharing(run.after, list(run.given)))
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
                value is not run.given.get(path) and not isinstance(value, Row) or _is_written(run, path)
            ):
                field = replace(field, is_parameter=False)
            self.fields[path] = field


def _too_many_phases(model: Model, phases: Sequence[Phase]) -> CompileError:
    counts = [len(set(forms)) for forms in zip(*phases)]
    field = model.fields[counts.index(max(counts))]
    if field.row and field.row.maxlen:
        advice = f"start it full, as in deque([0.0] * {field.row.maxlen}, maxlen={field.row.maxlen})"
    else:
        advice = "a full deque with a maxlen, or an array and an index" if field.row else "give it a value in __init__"
    return CompileError(
        f"{text(field.path)} {'keeps growing' if field.row else 'has no value at first'}, and each length or None "
        f"needs code of its own: there are over {MOST_PHASES} cases\n  try: {advice}"
    )


def _refuse_shared_arrays(visits: _Round) -> None:
    for pair in sorted(visits.shared, key=str):
        if written := [path for path in pair if path in visits.written]:
            names = f"{text(pair[0])} and {text(pair[1])}" if pair[0] != pair[1] else f"items of {text(pair[0])}"
            raise CompileError(
                f"{names} are one array between calls, and a method changes {text(written[0])} in place. On a device "
                "each has memory of its own\n  try: .copy() where one is assigned to the other"
            )


def discover(model: Model, subject: Any, methods: Sequence[str], trace: Tracer) -> Discovery:
    """A method that fails while other attributes are still taken for constants gets another try."""
    held = attributes.contents(subject, model.split)  # a copy has lost the views
    while True:
        with converting():
            visits = _Round(model, set(_sharing(held, [field.path for field in model.fields])))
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
        model = _with_fields(model, visits.fields)
    for method, failed in errors.items():
        for error in failed.values():
            if not codes[method] or not _is_pythons(error):
                raise error
    _refuse_shared_arrays(visits)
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
