"""The user's functions within JAX's wrappers, converted. A library gives and takes JAX's arrays, not stand-ins."""

import copy
import functools
import types
from collections.abc import Callable
from typing import Any, overload

import jax

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import arrays
from barejax.frontends.python import source
from barejax.frontends.python.state import variable
from barejax.support.jax_internals import jit_from_info

_JITTED: Any = type(jax.jit(abs))

# Objects that wrap functions, by class name, and the attributes that hold them.
_WRAPPERS = {
    "custom_jvp": ("fun", "jvp"),
    "custom_vjp": ("fun", "fwd", "bwd"),
    "QNode": ("func",),
    "GradCallable": ("fn",),
    "VmapCallable": ("fn",),
    "QJIT": ("original_function",),
}


def _for_library(function: types.FunctionType) -> Callable[..., object]:
    @functools.wraps(function)
    def called_back(*arguments: object, **options: object) -> object:
        state = session.current()
        with session.changed(stands_in=not state.arrays_are_values, facts=state.facts):
            return arrays.for_jax(function(*arguments, **options))

    return called_back


@overload
def converted(value: Callable[..., object], _open: frozenset[int] = ...) -> Callable[..., object]: ...
@overload
def converted(value: object, _open: frozenset[int] = ...) -> object: ...
def converted(value: object, _open: frozenset[int] = frozenset()) -> object:
    """`value` with the user's functions in it converted: the same object if there are none."""
    if not callable(value) or isinstance(value, type) or id(value) in _open:
        return value
    inner = functools.partial(converted, _open=_open | {id(value)})
    if isinstance(value, types.FunctionType):
        if locations.is_users(value.__code__.co_filename):
            return _for_library(source.convert_function(value))
        return _convert_closure(value, inner) if not locations.is_ours(value.__code__.co_filename) else value
    if isinstance(value, types.MethodType):
        function = inner(value.__func__)
        return value if function is value.__func__ else types.MethodType(function, value.__self__)
    if isinstance(value, functools.partial):
        parts = [inner(part) for part in (value.func, *value.args)]
        same = all(new is old for new, old in zip(parts, (value.func, *value.args)))
        return value if same else type(value)(parts[0], *parts[1:], **value.keywords)
    if isinstance(value, _JITTED):
        function = inner(value._fun)
        return value if function is value._fun else jit_from_info(function, value._jit_info)
    return _convert_wrapper(value, inner)


def _convert_closure(function: types.FunctionType, inner: Callable[[object], object]) -> types.FunctionType:
    """A library's function that closes over the user's, as `jax.vmap(f)` does."""
    cells = function.__closure__ or ()
    old = [variable(cell, "").get() for cell in cells]
    new = [inner(value) for value in old]
    if all(a is b for a, b in zip(old, new)):
        return function
    closure = tuple(cell if a is b else types.CellType(b) for cell, a, b in zip(cells, old, new))
    return source.rebuilt(function, function.__code__, closure)


def _convert_wrapper(wrapper: object, inner: Callable[[object], object]) -> object:
    names = next((_WRAPPERS[kind.__name__] for kind in type(wrapper).__mro__ if kind.__name__ in _WRAPPERS), ())
    old = {name: getattr(wrapper, name) for name in names}
    new = {name: inner(function) for name, function in old.items()}
    if all(new[name] is old[name] for name in names):
        return wrapper
    duplicate = copy.copy(wrapper)
    for name, function in new.items():
        setattr(duplicate, name, function)
    return duplicate


def callable_converted(function: Callable[..., object]) -> Callable[..., object]:
    """As `converted`, and an object with a `__call__` of the user's becomes that method."""
    method = getattr(type(function), "__call__", None)  # noqa: B004
    if isinstance(method, types.FunctionType) and (new := converted(method)) is not method:
        return types.MethodType(new, function)
    return converted(function)
