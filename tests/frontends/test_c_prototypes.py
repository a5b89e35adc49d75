"""C functions are called as their prototypes say, or refused."""

import numpy as np
import pytest

import barejax

DRIVERS = """#include <stdbool.h>
#include <stdint.h>
typedef float celsius;
#define WORD uint16_t
celsius thermistor(celsius v) { return v * 2 + 1; }
double precise(double v, int64_t n) { return v * (double)n; }
int8_t trim(int8_t a, WORD b) { return (int8_t)(a - (b > 40000)); }
bool is_low(uint8_t level) { return level < 200; }
float dot(const float a[3], const float *b, int n) { float s = 0; while (n--) s += a[n] * b[n]; return s; }
void scale(const float (*x)[3], const float *gain, float offset, float *y) {
    for (int i = 0; i < 3; i++) y[i] = (*x)[i] * *gain + offset;
}
int32_t negative(int32_t n, float *half) { *half = (float)n / 2; return -n; }
"""
REFERENCES = {
    "thermistor": lambda v: v * 2 + 1,
    "precise": lambda v, n: v * n,
    "trim": lambda a, b: a - (b > 40000),
    "is_low": lambda level: level < 200,
    "dot": lambda a, b, n: a @ b,
    "scale": lambda x, gain, offset: x * gain + offset,
    "negative": lambda n: (-n, n / 2),
}
X = np.array([1, -2, 3], np.float32)


def calls(functions, v, x, n, a, b, level):
    thermistor, precise, trim, is_low, dot, scale, negative = functions
    return thermistor(v), precise(v, n), trim(a, b), is_low(level), dot(x, x, n), *scale(x, v, v), *negative(n)


@pytest.mark.parametrize("target", ["cortex-m4f", "rv32imac", "host", "c"])
def test_functions_as_drivers_declare_them(target, tmp_path):
    (source := tmp_path / "drivers.c").write_text(DRIVERS)
    functions = [barejax.c_function(name, reference, source=source) for name, reference in REFERENCES.items()]
    arguments = np.float32(3), X, np.int32(3), np.int8(-100), np.uint16(50000), np.uint8(250)
    program = barejax.compile(lambda *xs: calls(functions, *xs), *arguments, target=target)
    assert program(*arguments) == calls(REFERENCES.values(), *arguments) == (7, 9, -101, False, 14, 6, -3, 12, -3, 1.5)


def test_a_stated_prototype_and_c_sources(tmp_path):
    (source := tmp_path / "drivers.c").write_text(DRIVERS)
    for prototype in (None, "float thermistor(float)"):
        thermistor = barejax.c_function("thermistor", REFERENCES["thermistor"], prototype=prototype)
        assert barejax.compile(lambda v, f=thermistor: f(v), X[0], c_sources=[source])(X[2]) == 7
    wrong = barejax.c_function("thermistor", REFERENCES["thermistor"], prototype="double thermistor(double)")
    with pytest.raises(barejax.CompileError, match=r"another way than its C declares: celsius thermistor\(celsius\)"):
        barejax.compile(lambda v: wrong(v), X[0], c_sources=[source])


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (
            "int32_t f(const double *x, const int32_t *n, float *y)",
            r"parameter 1 is const double \*, which cannot take",
        ),
        ("int32_t f(const float *x, const int32_t *n, int32_t *y)", "parameter 3 .* cannot take float32"),
        ("int32_t f(const float *x, uint8_t n, float *y)", "parameter 2 is uint8_t, which cannot take int32"),
        ("int32_t f(float x, int32_t n, float *y)", "parameter 1 is float, where an array or a result needs a pointer"),
        ("int32_t f(const float *x)", "1 parameters, for 2 arguments and 1 results"),
        ("float f(const float *x, int32_t n)", "returns float, which is not the first result's type"),
        ("uint8_t f(const float *x, int32_t n, float *y)", "returns uint8_t, and a status is int32_t"),
    ],
)
def test_a_call_that_does_not_fit(declaration, message):
    code = f'#include "vendor_hal.h"\n#include <stdint.h>\n{declaration} {{ return HAL_OK; }}'
    f = barejax.c_function("f", lambda x, n: x, code=code)
    with pytest.raises(barejax.CompileError, match=message):
        barejax.compile(lambda x: f(x, np.int32(3)), X, target="cortex-m4f")


def test_a_prototype_in_unknown_types_is_not_trusted():
    f = barejax.c_function("f", lambda x: x, code='#include "vendor.h"\nstatus_t f(const real_t *x, real_t *y) {}')
    with pytest.warns(barejax.BarejaxWarning, match="prototype of f cannot be read"):
        barejax.compile(lambda x: f(x), X, target="cortex-m4f")
