"""Built-in functions, `math`, `cmath` and `statistics`, for arguments that are known only at run time."""

import bisect
import cmath
import functools
import math
import operator
import statistics
import types
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, operators, table, values
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import BOOL, COMPLEX, FLOAT, INT, Kind, StandIn, Value
from barejax.frontends.python import branches, buffers, folds, sequences, special
from barejax.frontends.python.choices import Choice, Maybe
from barejax.frontends.python.sizes import is_symbolic

Function = Callable[..., object]
Classes = type | types.UnionType | tuple["Classes", ...]


def _number(kind: Kind, thing: object = 0) -> Any:
    value = arrays.read(thing)
    if values.count(value.shape) != 1:
        raise TypeError(f"only an array of one item can be converted to a number, and this has shape {value.shape}")
    return operators.presented(
        values.converted(arrays.read(arrays.fresh(value).reshape(())) if value.shape else value, kind)
    )


_int, _float = functools.partial(_number, INT), functools.partial(_number, FLOAT)


def _by_numpy(function: Function, given: Kind = FLOAT, result: Kind | None = None) -> Callable[..., Any]:
    def call(*things: object) -> object:
        return _number(result or given, table.call(function, *(arrays.read(_number(given, x)) for x in things)))

    return call


def _with_domain(function: Function) -> Function:
    def call(*things: object) -> object:
        session.may_raise(ValueError)
        session.may_raise(OverflowError)
        return function(*things)

    return call


def _rounding(ufunc: np.ufunc) -> Function:
    return lambda x: _int(x if arrays.read(x).kind.is_whole else operators.elementwise(ufunc, x))


def _round(x: Any, digits: int | None = None) -> object:
    if digits is None:
        return _rounding(np.rint)(x)
    result = table.call(np.round, x, digits)
    return _number(x.kind, result) if operators.is_python(x) else result


def _special(name: str) -> Function:
    return lambda x: values.make(getattr(jax.scipy.special, name)(values.held(_float(x))), FLOAT)


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool | Value:
    a, b = arrays.read(_float(a)), _float(b)
    limit = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return branches.truth((a == b) | ((abs(a - b) <= limit) & np.isfinite(a - b)))


def _power(base: object, exponent: object, modulus: object = None) -> object:
    if modulus is not None:
        raise session.refusal("pow() with a modulus cannot be compiled\n  try: a loop that squares and takes %")
    return special.arithmetic("pow", base, exponent)


def _hypot(*things: object) -> object:
    return functools.reduce(_by_numpy(np.hypot), things) if len(things) > 1 else abs(_float(*things))


def _sample(function: Function, **options: object) -> Function:
    return lambda items: _float(table.call(function, building.array(list(items)), **options))


def _place_in(side: str) -> Function:
    return lambda items, x: _int(table.call(np.searchsorted, building.array(items), x, side))


_ALWAYS_DEFINED = "asinh atan atan2 cbrt copysign cos degrees fabs radians sin tan tanh"
_PARTLY_DEFINED = "acos acosh asin atanh cosh exp exp2 expm1 fmod log10 log1p log2 pow sinh sqrt"
_log, _sqrt = _by_numpy(np.log), _by_numpy(np.sqrt)

# Used when an argument is known only at run time.
FOR_RUN_TIME: dict[object, Function] = {
    abs: lambda x: abs(arrays.read(x) if is_symbolic(x) else x),
    bool: branches.truth,
    complex: lambda real, imag=0: _number(COMPLEX, real) + _number(COMPLEX, imag) * 1j,
    divmod: lambda a, b: (special.arithmetic("floordiv", a, b), special.arithmetic("mod", a, b)),
    float: _float,
    int: _int,
    pow: _power,
    range: sequences.make_range,
    round: _round,
    operator.index: sequences.whole_number,
    **{getattr(math, name): _by_numpy(getattr(np, name)) for name in _ALWAYS_DEFINED.split()},
    **{getattr(math, name): _with_domain(_by_numpy(getattr(np, name))) for name in _PARTLY_DEFINED.split()},
    **{getattr(math, name): _by_numpy(getattr(np, name), result=BOOL) for name in ("isfinite", "isinf", "isnan")},
    **{getattr(math, name): _rounding(getattr(np, name)) for name in ("ceil", "floor", "trunc")},
    **{getattr(math, name): _special(name) for name in ("erf", "erfc", "gamma")},
    **{getattr(cmath, name): _by_numpy(getattr(np, name), COMPLEX) for name in ("cos", "exp", "log", "sin", "sqrt")},
    math.dist: lambda p, q: _sqrt(sum((_float(a) - _float(b)) ** 2 for a, b in zip(p, q, strict=True))),
    math.fsum: lambda items: _float(folds.total(map(_float, items))),
    math.gcd: lambda *things: functools.reduce(lambda a, b: _int(np.gcd(_int(a), _int(b))), things, 0),
    math.hypot: _hypot,
    math.isclose: _is_close,
    math.ldexp: lambda x, n: _float(table.call(np.ldexp, _float(x), n)),
    math.lgamma: _special("gammaln"),
    math.log: _with_domain(lambda x, *base: _log(x) / _log(*base) if base else _log(x)),
    math.modf: lambda x: tuple(map(_float, np.modf(_float(x)))),
    math.prod: lambda items, start=1: functools.reduce(operator.mul, items, start),
    math.remainder: lambda x, y: _float(x - y * np.rint(_float(x) / y)),
    cmath.phase: _by_numpy(np.angle, COMPLEX, FLOAT),
    cmath.polar: lambda z: (abs(_number(COMPLEX, z)), FOR_RUN_TIME[cmath.phase](z)),
    cmath.rect: lambda size, angle: _float(size) * FOR_RUN_TIME[cmath.exp](1j * _float(angle)),
    **dict.fromkeys((statistics.mean, statistics.fmean), _sample(np.mean)),
    statistics.median: _sample(np.median),
    statistics.pstdev: _sample(np.std),
    statistics.pvariance: _sample(np.var),
    statistics.stdev: _sample(np.std, ddof=1),
    statistics.variance: _sample(np.var, ddof=1),
    bisect.bisect_left: _place_in("left"),
    bisect.bisect_right: _place_in("right"),
}


def is_instance(thing: object, kinds: Classes) -> object:
    if isinstance(thing, Choice):
        return thing.satisfies(lambda option: isinstance(option, kinds))
    if isinstance(thing, Maybe):
        return branches.choose(thing.is_set, lambda: is_instance(thing.value, kinds), lambda: isinstance(None, kinds))
    if isinstance(thing, Value) and thing.tag is not None:
        passing = [kind for kind in thing.spans if isinstance(kind.one, kinds)]
        if len(passing) in (0, len(thing.spans)):
            return bool(passing)
        return values.make(functools.reduce(jnp.logical_or, map(thing.has, passing)), BOOL)
    return isinstance(_real(thing), kinds) or (isinstance(thing, StandIn) and isinstance(jnp.zeros(()), kinds))


def _real(thing: object) -> object:
    thing = thing.items if isinstance(thing, Selection) else thing
    return building.sample(thing) if isinstance(thing, StandIn) else thing


def _type(*arguments: object) -> object:
    thing = arguments[0]
    if isinstance(thing, Choice | Maybe) or (isinstance(thing, Value) and thing.tag is not None):
        raise session.refusal("the type of this value is known only at run time\n  try: isinstance()")
    return type(_real(thing), *arguments[1:])


def _has_attribute(thing: object, name: str) -> bool:
    return hasattr(_real(thing), name) or (name == "at" and isinstance(thing, StandIn))


def _listed(kind: type) -> Function:
    def build(items: Iterable[object] = ()) -> object:
        return (
            sequences.filtered(list(items.pairs))
            if isinstance(items, sequences.Filtered) and kind is list
            else kind(items)
        )

    return build


# Always used: they look inside their arguments.
ALWAYS: dict[object, Function] = {
    all: folds.every,
    any: folds.some,
    hasattr: _has_attribute,
    isinstance: is_instance,
    len: folds.length,
    list: _listed(list),
    max: functools.partial(folds.extreme, max),
    min: functools.partial(folds.extreme, min),
    next: folds.first,
    sorted: folds.in_order,
    sum: folds.total,
    type: _type,
}


def overload(function: Callable[..., object], arguments: tuple[object, ...]) -> Function | None:
    """The function to call in place of a built-in one, if there is one for these arguments."""
    try:
        hash(function)
    except TypeError:  # an Equinox module's is that of its arrays
        return None
    if function in ALWAYS:
        return ALWAYS[function]
    if function not in FOR_RUN_TIME:
        return buffers.overload(function, arguments)
    if len(arguments) == 1 and (own := special.users(getattr(type(arguments[0]), f"__{function.__name__}__", None))):
        return own
    varies = arrays.is_run_time(arguments) or any(map(is_symbolic, arguments))
    return FOR_RUN_TIME[function] if varies else None
