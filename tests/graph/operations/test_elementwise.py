"""Every elementwise operation, for every type, at the values where implementations differ."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from tests.graph.operations.cases import Case, Table, edge_pairs, edges, normal

pytestmark = pytest.mark.filterwarnings("ignore:float64 arithmetic")

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, jnp.bfloat16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]

ORDER = "eq ne lt le gt ge max min"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
SHIFTS = "shift_left shift_right_logical shift_right_arithmetic"
SMOOTH = "exp exp2 expm1 log log1p logistic tanh sin cos tan sqrt rsqrt sinh cosh asin acos atan asinh acosh atanh"


def each(names):
    return lambda *operands: {name: getattr(lax, name)(*operands) for name in names.split()}


def conversions(x):
    return {np.dtype(dtype).name: x.astype(dtype) for dtype in [bool, *INTEGERS, *FLOATS, *COMPLEX]}


def roundings(x):
    return [lax.round(x, method) for method in lax.RoundingMethod], each("floor ceil neg abs sign is_finite")(x)


def named(cases):
    return {f"{name}-{case.arguments[0].dtype.name}": case for name, case in cases}


def integer_cases(dtype):
    yield "binary", Case(each(f"add sub mul div rem {ORDER} {BITWISE} {SHIFTS}"), *edge_pairs(dtype))
    yield "unary", Case(each("neg sign bitwise_not population_count clz"), edges(dtype))
    yield "numpy", Case(lambda a, b: (a // b, a % b, abs(a), a**3, jnp.clip(a, b, 7)), *edge_pairs(dtype))
    yield "by_constant", Case(lambda a: (lax.div(a, dtype(7)), lax.rem(a, dtype(8)), a >> 3, a * 5), edges(dtype))
    yield "convert", Case(conversions, edges(dtype), slack=0)


def float_cases(dtype):
    yield "exact", Case(each("add sub mul div rem"), *edge_pairs(dtype), slack=0)
    yield "binary", Case(each(f"pow atan2 {ORDER}"), *edge_pairs(dtype))
    yield "round", Case(roundings, edges(dtype), slack=0)
    yield "smooth", Case(each(f"{SMOOTH} cbrt erf erfc erf_inv"), edges(dtype))
    yield "convert", Case(conversions, edges(dtype), slack=0)
    yield "reduce_precision", Case(lambda x: lax.reduce_precision(x, 4, 3), edges(dtype), slack=0)
    yield "bitcast", Case(lambda x: lax.bitcast_convert_type(x, np.uint8), edges(dtype)[:-1])
    yield "nextafter", Case(lax.nextafter, normal(9, dtype=dtype), normal(9, dtype=dtype, seed=1), slack=0)


def complex_cases(dtype):
    z = np.concatenate([normal(24, dtype=dtype), normal(8, dtype=dtype) * 1e-4, np.array([-2, 2j, 0.5, -3j], dtype)])
    yield "unary", Case(each(f"{SMOOTH} neg abs sign conj real imag"), z)
    yield "binary", Case(each("add sub mul div pow eq ne max min"), z, z[::-1])
    yield "order", Case(lambda a, b: (a < b, a >= b, jnp.sort(a), a.max()), z.round(), z[::-1].round())
    yield "far", Case(lambda z: (abs(z * 1e30) / 1e30, abs(z * 1e-30) * 1e30, z * 1e30 / (z[::-1] * 1e30)), z)
    yield "zero", Case(lambda z: (jnp.sqrt(z), jnp.sign(z), jnp.log(z), z**z, z**2.5, 1 / z), np.zeros(1, dtype))


def special_functions(x, a):
    unary = [special.gammaln, special.digamma, special.i0e, special.i1e, special.ndtr, special.log_ndtr, special.exp1]
    binary = [special.gammainc, special.gammaincc, special.betaln, special.xlogy, jnp.logaddexp, jnp.hypot]
    return [f(x) for f in unary], [f(a, x) for f in binary], special.zeta(a + 1, x), special.betainc(a, x, x / 9)


TABLES = {
    "integers": Table(
        named(case for dtype in INTEGERS for case in integer_cases(dtype))
        | {"binary-bool": Case(each(f"{ORDER} {BITWISE}"), *edge_pairs(bool))}
        | {"convert-bool": Case(conversions, edges(bool))},
        x64=True,
    ),
    "floats": Table(named(case for dtype in FLOATS for case in float_cases(dtype)), x64=True),
    "complex": Table(named(case for dtype in COMPLEX for case in complex_cases(dtype)), x64=True),
    "special": Table({"functions": Case(special_functions, abs(normal(12)) * 3, abs(normal(12, seed=1)) * 2, slack=5)}),
}


@pytest.mark.parametrize(("table", "name"), [(key, name) for key, table in TABLES.items() for name in table.cases])
def test_agrees_with_jit(table, name, target):
    TABLES[table].check(name, target)


def test_vector_comparisons_keep_nan():
    def compare(a, b):
        with_zero = [each(ORDER)(*pair) for pair in ((a, jnp.zeros_like(a)), (jnp.zeros_like(a), a), (a, a))]
        return each(ORDER)(a, b), with_zero, jnp.clip(a, -1, 1), jnp.sign(a), a.astype(bool), a.astype(np.int16)

    Table({"compare": Case(compare, *edge_pairs(np.float32))}).check("compare", "cortex-m55")
