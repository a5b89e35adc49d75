"""Captures an object: each method as a function whose first argument is the state."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
from jax import export

from barejax.errors import CompileError, summary
from barejax.frontends import calling
from barejax.frontends.captured import Captured
from barejax.frontends.jax import shapes
from barejax.frontends.jax.functions import _type_of, capture_function
from barejax.frontends.jax.precision import single_precision
from barejax.frontends.jax.tracing import FlatFunction
from barejax.frontends.objects import attributes
from barejax.frontends.objects.discovery import Discovery, discover
from barejax.frontends.objects.model import Model, Phase
from barejax.frontends.objects.parameters import with_parameters
from barejax.frontends.python import adopt, as_jax, convert, is_converting
from barejax.frontends.python.branches import choose
from barejax.options import Options
from barejax.support import affine, jax_internals
from barejax.support.names import c_names, check_program_name, default_program_name, method_word
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of
from barejax.transforms.failures import fail_if

_TAKEN_WORDS = ("init", "t", "state_t", "workspace_t", "memory")  # NAME_init and the types
_LONGEST_TITLE = 112  # what the serial link compares


@dataclass(frozen=True, kw_only=True)
class CapturedObject(Captured):
    """The signature and the versions are the whole program's, and the rest is the first method's."""

    methods: tuple[Captured, ...]
    model: Model

    @property
    def field_labels(self) -> dict[str, int]:
        """The number of each field that is state, by its name in C."""
        states = self.signature.states
        places = enumerate(zip(states, struct_of(states).places))
        return {f"self.{place.member}": number for number, (leaf, place) in places if not leaf.is_parameter}


def public_methods(subject: object) -> list[str]:
    names = (
        name for kind in type(subject).__mro__ for name, member in vars(kind).items() if inspect.isfunction(member)
    )
    return [name for name in dict.fromkeys(names) if not name.startswith("_") or name == "__call__"]


def bound_method(subject: object, name: object) -> Callable[..., object]:
    is_property = isinstance(inspect.getattr_static(subject, str(name), None), property)
    method = None if is_property else getattr(subject, str(name), None)
    if not callable(method):
        known = ", ".join(public_methods(subject)) or "none"
        raise CompileError(f"{type(subject).__name__} has no method {name!r}; its methods: {known}")
    return method


def _checked_methods(subject: object, name: str, options: Options) -> dict[str, tuple[object, ...]]:
    if not isinstance(options.methods, Mapping) or not options.methods:
        raise CompileError('an object needs methods, which maps names to examples, as in methods={"update": (0.0,)}')
    if isinstance(subject, type):
        raise CompileError(f"compile an object, not its class: {subject.__name__}(...)")
    methods, words = {}, dict.fromkeys(_TAKEN_WORDS, "the header")
    for method, examples in options.methods.items():
        function, word = bound_method(subject, method), method_word(method)
        if not isinstance(examples, tuple | list):
            raise CompileError(f"the examples of {method} are a tuple with one for each argument, such as (x,) or ()")
        if words.setdefault(word, method) != method or len(f"{name}.{word}") > _LONGEST_TITLE:
            clash = f"which {words[word]} also needs" if words[word] != method else "which is too long"
            raise CompileError(f"the method {method} would be {name}_{word} in C, {clash}\n  try: another name")
        try:
            inspect.signature(function).bind(*examples)
        except TypeError as error:
            raise CompileError(f"the {len(examples)} example(s) of {method} do not fit it: {error}") from None
        adopt(function)
        methods[method] = tuple(examples)
    return methods


def _own_options(options: Options, examples: Sequence[object]) -> Options:
    """A method has only the dimensions that its arguments use."""
    sizes = [
        size for x in jax.tree.leaves(examples) for size in getattr(x, "shape", ()) if export.is_symbolic_dim(size)
    ]
    used = {name for size in sizes for name in affine.names_in(str(size))}
    variants = {name: sizes for name, sizes in (options.variants or {}).items() if name in used}
    bounds = {name: bound for name, bound in (options.bounds or {}).items() if name in used}
    return replace(options, state=(0,), methods=None, parameters=(), variants=variants, bounds=bounds)


def _converted(function: Callable[..., object], template: object) -> Callable[..., object]:
    """The closure holds the object, so that tracing guards all that its methods can reach, such as globals."""

    @functools.wraps(function, updated=())
    def guarded(state: Sequence[object], *arguments: object) -> object:
        assert template is not None
        return function(list(map(as_jax, state)) if is_converting() else state, *arguments)

    return convert(guarded)


def _trace(function: Callable[..., object], examples: Sequence[object], options: Options) -> Callable[[], str]:
    tree, arrays = calling.Tree.split(tuple(examples))
    flat = FlatFunction(function, tree, arrays)
    types = [_type_of(example, "an example") for example in arrays]
    shapes.check_dimensions(calling.input_names(function, tree), types, options.dimensions)
    with warnings.catch_warnings(action="ignore"):  # state that is still taken for a constant may divide by zero
        traces = [
            flat.trace([shapes.specialized(x, sizes) for x in types]) for sizes in shapes.choices(options.dimensions)
        ]
    return lambda: "".join(str(jax_internals.stablehlo_module(traced)) for traced in traces)


def _pure(found: Discovery, method: str) -> Callable[..., object]:
    model = found.model

    def pure(state: Sequence[Any], *arguments: object) -> object:
        if not is_converting():
            return model.run_in_python(method, state, arguments)

        def run(phase: Phase) -> tuple[list[jax.Array], object]:
            done = model.trace(method, phase, state, arguments)
            model.check(done.after)
            return model.traced_arrays(done, state), done.result

        def holds(phase: Phase) -> jax.Array:
            flags = [x[1] == field.flag(form) for (field, x), form in zip(model.by_field(state), phase) if field.varies]
            return functools.reduce(operator.and_, flags)

        def dispatch(groups: Sequence[Sequence[Phase]]) -> object:
            """By halves, so that no case waits for all the others' tests to be nested around it."""
            if len(groups) == 1:
                return run(groups[0][0])
            first, second = groups[: len(groups) // 2], groups[len(groups) // 2 :]
            is_second = functools.reduce(operator.or_, (holds(phase) for group in second for phase in group))
            return choose(is_second, lambda: dispatch(second), lambda: dispatch(first))

        for phase, error in found.errors[method].items():
            fail_if(holds(phase), summary(error.__cause__ or error), error.location)
        return dispatch(found.groups[method])

    own = inspect.signature(getattr(model.template, method)).parameters.values()
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    pure.__signature__ = inspect.Signature([first, *own])  # type: ignore[attr-defined]
    return pure


def _named_fields(model: Model) -> tuple[Leaf, ...]:
    paths = [leaf.path for leaf in model.leaves]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise CompileError(f"{attributes.text(repeated[0])} would name two fields in C\n  try: rename that attribute")
    names = c_names(["_".join(["self", *map(str, path)]) for path in paths])
    return tuple(replace(leaf, name=name) for leaf, name in zip(model.leaves, names))


def _capture_method(found: Discovery, method: str, examples: Sequence[object], name: str, options: Options) -> Captured:
    model, own = found.model, _named_fields(found.model)
    pure = _converted(_pure(found, method), model.template)
    captured = capture_function(pure, (model.initial_arrays, *examples), name, _own_options(options, examples))
    signature, results = captured.signature, captured.results
    arguments = signature.inputs[len(own) :]
    returned = calling.result_names(replace(results, paths=tuple(path[1:] for path in results.paths[len(own) :])))
    reserved = ["self", *(leaf.name for leaf in own), *(dimension.name for dimension in signature.dimensions)]
    names = c_names([*reserved, *(leaf.name for leaf in arguments), *returned])[len(reserved) :]
    leaves = tuple(replace(leaf, name=new) for leaf, new in zip(arguments + signature.outputs, names))
    inputs, outputs = own + leaves[: len(arguments)], leaves[len(arguments) :]
    return replace(captured, signature=replace(signature, inputs=inputs, outputs=outputs, method=method))


def capture_object(subject: object, examples: Sequence[object], options: Options) -> CapturedObject:
    if examples or options.state_positions:
        raise CompileError("an object's examples go in methods, and its state is the attributes that those change")
    if options.fixed_point or options.quantize:
        raise CompileError("fixed_point and quantize take a function, not an object\n  try: a function with state=")
    name = default_program_name(type(subject).__name__.lower()) if options.name is None else options.name
    check_program_name(name)
    methods = _checked_methods(subject, name, options)
    parameters = [options.parameters] if isinstance(options.parameters, str) else options.parameters or ()

    def trace(method: str, model: Model, function: Callable[..., object]) -> Callable[[], str]:
        return _trace(
            _converted(function, model.template),
            (model.initial_arrays, *methods[method]),
            _own_options(options, methods[method]),
        )

    with single_precision() if options.precision else contextlib.nullcontext():
        found = discover(with_parameters(Model.of(subject), parameters), subject, list(methods), trace)
        each = tuple(_capture_method(found, method, given, name, options) for method, given in methods.items())
    if unused := {d.name for d in options.dimensions} - {d.name for x in each for d in x.signature.dimensions}:
        raise CompileError(f"no method's examples have the dimension {min(unused)}")
    entries = tuple(captured.signature for captured in each)
    whole: dict[str, Any] = {field.name: getattr(each[0], field.name) for field in fields(Captured)} | {
        "signature": Signature(name, entries[0].states, (), options.dimensions, methods=entries),
        "versions": tuple(replace(x, entry=number) for number, one in enumerate(each) for x in one.versions),
    }
    return CapturedObject(**whole, methods=each, model=found.model)
