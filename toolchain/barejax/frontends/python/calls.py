"""Calls from converted code: to the user's functions, Python's, NumPy's and SciPy's, and those of other libraries."""

import copy
import enum
import functools
import sys
import time
import types
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import arrays, methods, table, values
from barejax.frontends.numpy.values import I32, INT
from barejax.frontends.python import branches, choices, folds, items, overloads, raising, source, special, tables
from barejax.frontends.python.callbacks import callable_converted, converted
from barejax.frontends.python.choices import Choice
from barejax.frontends.python.state import Snapshot, is_users_class

__all__ = ["call", "callable_converted"]

_TRANSFORMATIONS = {"checkpoint", "grad", "hessian", "jacfwd", "jacrev", "jit", "map", "scan", "value_and_grad", "vmap"}
_VIEW_FUNCTIONS = {"reshape", "ravel", "transpose", "swapaxes", "squeeze", "view", "expand_dims", "moveaxis", "asarray"}
_RANDOM_MODULES = ("numpy.random.", "random.", "_random.")
_CLOCKS = ("time.", "secrets.")
_FILES = ("os.", "posix.", "io.", "_io.")
_SEEDING = {"default_rng", "RandomState", "Random", "Generator", "PCG64", "seed"}
_READING = {"copy", "count", "get", "index", "items", "keys", "values"}
_TAKE_STAND_INS = tuple(str(Path(__file__).parents[1] / name) for name in ("numpy", "objects", "python"))


def _module_of(function: object) -> str:
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", None)
    return module if isinstance(module, str) else ""


def _direct(function: object) -> types.FunctionType | types.MethodType | None:
    """The callable that takes stand-ins, converted if it is the user's. None if it is a library's."""
    if isinstance(function, types.MethodType):
        inner = _direct(function.__func__)
        return inner and types.MethodType(inner, function.__self__)
    if not isinstance(function, types.FunctionType):
        method = None if isinstance(function, type) else getattr(type(function), "__call__", None)  # noqa: B004
        return _direct(types.MethodType(method, function)) if isinstance(method, types.FunctionType) else None
    if locations.is_users(file := function.__code__.co_filename):
        return source.convert_function(function)
    is_standard = function.__globals__.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
    return (
        function if file.startswith(_TAKE_STAND_INS) or (is_standard and not hasattr(function, "__wrapped__")) else None
    )


def call(function: Any, /, *arguments: object, **options: object) -> object:
    return raising.text(branches.outcome(arrays.current(_call(function, arguments, options))))


def _call(
    function: Callable[..., object] | Choice, arguments: tuple[object, ...], options: dict[str, object]
) -> object:
    if isinstance(function, Choice):
        return branches.each(function, lambda option: call(option, *arguments, **options))
    if type(function) is functools.partial:
        return call(function.func, *function.args, *arguments, **{**function.keywords, **options})
    module, name = _module_of(function), getattr(function, "__name__", "")
    package, owner = module.partition(".")[0], getattr(function, "__self__", None)
    outside = _RANDOM_MODULES + _CLOCKS + _FILES * bool(session.current().regions)
    if f"{module}.".startswith(outside) and function is not time.sleep:
        return _from_outside(function, f"{module}.", arguments, options)
    if replacement := overloads.overload(function, arguments):
        return replacement(*arguments, **_calling(options))
    if isinstance(owner, (tuple, *arrays.CONTAINERS)) and isinstance(function, types.BuiltinMethodType):
        return _on_container(function, owner, arguments, _calling(options))
    if isinstance(function, type) and is_users_class(function):
        return _construct(function, arguments, options)
    if package in ("numpy", "scipy") and not (isinstance(function, types.FunctionType) and special.users(function)):
        return _in_numpy(function, owner, tuple(map(_calling, arguments)), options)
    if function is copy.deepcopy and len(arguments) == 1:
        return function(*arguments, {id(array): arrays.current(array).copy() for _, array in _written(*arguments)})
    if direct := _direct(function):
        is_users = locations.is_users(direct.__code__.co_filename)
        if is_users and not source.is_converted(code := direct.__code__) and (found := _written(function, arguments)):
            raise session.refusal(
                f"{found[0][0]} has been written at run time, and {code.co_name} would not see that, as it is not "
                f"converted: {source.why_not_converted(code)}"
            )
        return direct(*(arguments if is_users or package == "barejax" else map(_calling, arguments)), **options)
    if package.lstrip("_") not in sys.stdlib_module_names:
        return _in_library(function, module, arguments, options)
    if package == "builtins" and name != "print" and len(arguments) == 1 and isinstance(arguments[0], Choice):
        return branches.each(arguments[0], function)
    try:
        return function(
            *(map(_calling, arguments) if name in ("map", "reduce", "accumulate") else arguments), **options
        )
    except methods.NotKnown:
        if name in ("map", "reduce", "accumulate"):
            raise
        raise session.refusal(
            f"{name}() cannot be compiled for run-time values\n  try: the functions in docs/control-flow.md"
        ) from None


def _written(*roots: object) -> list[tuple[str, np.ndarray]]:
    """The real arrays within reach whose content only converted code knows."""
    return [(name, array) for name, array in Snapshot(*roots).real_arrays if arrays.current(array) is not array]


def _calling(thing: object) -> Any:
    """A function that is handed to one of Python's or NumPy's is called as converted code would call it."""
    if type(thing) is dict:
        return {**thing, "key": _calling(thing["key"])} if "key" in thing else thing
    is_function = isinstance(thing, types.FunctionType | types.MethodType | types.BuiltinFunctionType | np.ufunc)
    return functools.partial(call, thing) if is_function else thing


def _from_outside(
    function: Callable[..., object], module: str, arguments: tuple[object, ...], options: dict[str, object]
) -> object:
    """Random numbers are constants if the function has seeded their generator itself."""
    state, name, owner = session.current(), function.__name__, getattr(function, "__self__", None)
    is_seeding = name in _SEEDING and any(x is not None for x in (*arguments, *options.values()))
    is_seeded = is_seeding or any(owner is generator for generator in state.generators)
    if (
        state.regions
        or not module.startswith(_RANDOM_MODULES)
        or not is_seeded
        or arrays.is_run_time((arguments, options))
    ):
        way = "pass the random numbers in, or use jax.random" if module.startswith(_RANDOM_MODULES) else "pass it in"
        raise session.refusal(
            f"{name}() would run once, when compiling, and not each time that this code is reached\n  try: {way}"
        )
    result = function(*arguments, **options)
    state.generators += [owner if name == "seed" else result] * is_seeding
    return result


def _on_container(
    method: types.BuiltinMethodType, owner: Any, arguments: tuple[object, ...], options: dict[str, Any]
) -> object:
    name = method.__name__
    if name not in _READING:
        special.note_write(owner)
    if name == "get" and arrays.is_run_time(arguments[0]):
        return tables.lookup(owner, arguments[0], *(arguments[1:] or [None]))
    if name == "sort":
        owner[:] = folds.in_order(owner, **options)
        return None
    if name in ("index", "count") and len(arguments) == 1 and arrays.is_run_time((owner, arguments)):
        return folds.position(owner, *arguments) if name == "index" else folds.matches(owner, *arguments)
    return method(*arguments, **options)


def _construct(kind: type, arguments: tuple[Any, ...], options: dict[str, Any]) -> object:
    if issubclass(kind, enum.Enum) and arrays.is_run_time(arguments):
        return _member(kind, *arguments)
    if issubclass(kind, (tuple, deque, enum.Enum, BaseException, *arrays.CONTAINERS)):
        return kind(*arguments, **options)
    if type(kind).__call__ is not type.__call__ or kind.__new__ is not object.__new__ or not items.is_plain_class(kind):
        return _in_library(kind, "", arguments, options)
    made: object = object.__new__(kind)
    later = special.users(getattr(kind, "__post_init__", None)) if hasattr(made, "__dict__") else None
    if later:  # a dataclass's `__init__` calls it
        vars(made)["__post_init__"] = types.MethodType(later, made)
    (special.users(kind.__init__) or kind.__init__)(made, *arguments, **options)  # type: ignore[misc]
    if later:
        del vars(made)["__post_init__"]
    return made


def _member(kind: type[enum.Enum], thing: object) -> object:
    if isinstance(thing, Choice):
        return branches.each(thing, kind)
    if issubclass(kind, enum.IntFlag):
        return values.converted(arrays.read(thing), INT)
    options = choices.members(kind)
    is_member = branches.truth(folds.matches([member.value for member in kind], thing))
    if is_member is not True:
        values.fails(is_member is False or ~is_member.raw, ValueError, f"the value is not a valid {kind.__name__}")
    if all(member.value == code for code, member in options.items()):
        return Choice(values.cast(arrays.read(thing), I32), options)
    return tables.lookup({member.value: member for member in kind}, thing)


def _in_numpy(
    function: Callable[..., object], owner: object, arguments: tuple[object, ...], options: dict[str, object]
) -> object:
    if isinstance(owner, np.ndarray):
        is_written = function.__name__ in methods.CHANGING and arrays.is_followed(owner)
        if is_written or arrays.is_run_time((owner, arguments, options)) or arrays.is_followed(options.get("out")):
            return getattr(arrays.mutable(owner), function.__name__)(*arguments, **options)
    return table.call(function, *arguments, **options)


def _in_library(
    function: Callable[..., object], module: str, arguments: tuple[object, ...], options: dict[str, object]
) -> object:
    for part in arrays.parts((arguments, options)):
        items.load(part, "an argument")
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, types.MethodType):
        function = types.MethodType(function.__func__, arrays.for_jax(owner))
    function, arguments, options = arrays.for_jax((function, arguments, options))
    if module.startswith("jax") and name in _TRANSFORMATIONS and arguments:  # here, a model is not data
        arguments = (callable_converted(arguments[0]), *arguments[1:])
    options = {key: converted(value) for key, value in options.items()}
    with session.changed(stands_in=False):
        result = callable_converted(function)(*map(_converted_argument, arguments), **options)
    if name in _VIEW_FUNCTIONS:
        items.note_view(result, owner if owner is not None else arguments[0] if arguments else None)
    return result


def _converted_argument(value: Any) -> object:
    if type(value) in (list, tuple) and value and all(map(callable, value)):  # the branches of lax.switch
        return type(value)(map(converted, value))
    return converted(value)
