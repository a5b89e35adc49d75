"""Calls from converted code: the user's functions are converted too, also inside JAX's wrappers."""

import copy
import functools
import types
from collections.abc import Callable
from typing import Any

import jax
from jax._src.pjit import _cpp_pjit

from barejax import locations
from barejax.frontends.python import aliases, integers, items, overloads, session, source
from barejax.frontends.python.state import variable

_JITTED: Any = type(jax.jit(abs))

# Libraries whose functions take functions and trace them.
LIBRARIES = {"jax", "jaxlib", "numpy", "optax", "flax", "equinox", "catalyst", "pennylane"}

# Objects that wrap functions, by class name, and the attributes that hold them.
_WRAPPERS = {
    "custom_jvp": ("fun", "jvp"),
    "custom_vjp": ("fun", "fwd", "bwd"),
    "QNode": ("func",),
    "GradCallable": ("fn",),
    "VmapCallable": ("fn",),
    "QJIT": ("original_function",),
}
_TRANSFORMATIONS = {"checkpoint", "grad", "hessian", "jacfwd", "jacrev", "jit", "map", "scan", "value_and_grad", "vmap"}
_STATEFUL_MODULES = ("numpy.random", "random", "_random", "secrets", "time", "os", "posix", "io", "_io")
_VIEW_FUNCTIONS = {"reshape", "ravel", "transpose", "swapaxes", "squeeze", "view", "expand_dims", "moveaxis", "asarray"}

# Built-in functions that treat a traced integer as they would an int, or else fail.
_SAFE_BUILTINS = {"append", "dict", "divmod", "list", "partial", "pow", "print", "slice", "tuple"}

operators = types.SimpleNamespace()  # what converted code calls; filled in by `runtime`


def converted(value: Any, _open: frozenset[int] = frozenset()) -> Any:
    """`value` with the user's functions in it converted: the same object if there are none."""
    if not callable(value) or isinstance(value, type) or id(value) in _open:
        return value
    inner = functools.partial(converted, _open=_open | {id(value)})
    if isinstance(value, types.FunctionType):
        if locations.is_users(value.__code__.co_filename):
            return _convert_function(value)
        return _convert_closure(value, inner) if not locations.is_ours(value.__code__.co_filename) else value
    if isinstance(value, types.MethodType):
        function = inner(value.__func__)
        return value if function is value.__func__ else types.MethodType(function, value.__self__)
    if isinstance(value, functools.partial):
        parts: list[Any] = [inner(part) for part in (value.func, *value.args)]
        same = all(new is old for new, old in zip(parts, (value.func, *value.args)))
        return value if same else type(value)(parts[0], *parts[1:], **value.keywords)
    if isinstance(value, _JITTED):
        function = inner(value._fun)
        return value if function is value._fun else _cpp_pjit(function, value._jit_info)
    return _convert_wrapper(value, inner)


def _convert_function(function: types.FunctionType) -> types.FunctionType:
    result = source.convert_function(function, operators)
    if result is not function:
        items.outer_cells[result] = function.__closure__ or ()
    return result


def _convert_closure(function: types.FunctionType, inner: Callable[[Any], Any]) -> types.FunctionType:
    """A library's function that closes over the user's, as `jax.vmap(f)` does."""
    cells = function.__closure__ or ()
    old = [variable(cell, "").get() for cell in cells]
    new = [inner(value) for value in old]
    if all(a is b for a, b in zip(old, new)):
        return function
    closure = tuple(cell if a is b else types.CellType(b) for cell, a, b in zip(cells, old, new))
    return source.rebuilt(function, function.__code__, closure)


def _convert_wrapper(wrapper: Any, inner: Callable[[Any], Any]) -> Any:
    names = next((_WRAPPERS[kind.__name__] for kind in type(wrapper).__mro__ if kind.__name__ in _WRAPPERS), ())
    old = {name: getattr(wrapper, name) for name in names}
    new = {name: inner(function) for name, function in old.items()}
    if all(new[name] is old[name] for name in names):
        return wrapper
    duplicate = copy.copy(wrapper)
    for name, function in new.items():
        setattr(duplicate, name, function)
    return duplicate


def callable_converted(function: Any) -> Any:
    """As `converted`, and an object with a `__call__` of the user's becomes that method."""
    method = getattr(type(function), "__call__", None)  # noqa: B004
    if isinstance(method, types.FunctionType) and (new := converted(method)) is not method:
        return types.MethodType(new, function)
    return converted(function)


def _module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return type(owner).__module__
    module = getattr(function, "__module__", None)
    return module if isinstance(module, str) else ""


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    module, name = _module_of(function), getattr(function, "__name__", "")
    if session.current().regions and any(f"{module}.".startswith(f"{known}.") for known in _STATEFUL_MODULES):
        raise session.refusal(f"{name}() would run once, when compiling, and not each time that this code is reached")
    if isinstance(function, types.BuiltinFunctionType) or (isinstance(function, type) and module == "builtins"):
        if module in ("builtins", "math") and (replacement := overloads.overload(function, arguments)):
            return replacement(*arguments, **options)
        if name not in _SAFE_BUILTINS and any(map(integers.is_traced_int, arguments)):
            integers.give_up_trial(f"{name}() is given a changing integer")
        return function(*arguments, **options)
    if module.partition(".")[0] not in LIBRARIES:
        return callable_converted(function)(*arguments, **options)

    aliases.check_leaves((arguments, list(options.values())), "an argument")
    if module.startswith("jax") and name in _TRANSFORMATIONS and arguments:  # here, a model is not data
        arguments = (callable_converted(arguments[0]), *arguments[1:])
    options = {key: converted(value) for key, value in options.items()}
    result = converted(function)(*map(_converted_argument, arguments), **options)
    if name in _VIEW_FUNCTIONS:
        aliases.note_view(result, getattr(function, "__self__", arguments[0] if arguments else None))
    return result


def _converted_argument(value: Any) -> Any:
    if type(value) in (list, tuple) and value and all(map(callable, value)):  # the branches of lax.switch
        return type(value)(map(converted, value))
    return converted(value)
