"""The checker rejects each construct that Vitis HLS does not synthesise, and nothing in its absence."""

import pytest

from barejax.backends.hls.subset import violations

GOOD = """
#include <stdint.h>
/* goto malloc(*p) in a comment */
static const int16_t table[4] = {1, 2, 3, 4};
static int32_t twice(int32_t x) { return 2 * x; }
OUTSIDE
int32_t top(int32_t n, const float x[4], float y[4]) {
#pragma HLS INTERFACE mode=s_axilite port=x bundle=control offset=0x20
#pragma HLS INTERFACE mode=ap_ctrl_hs port=return
#pragma HLS ARRAY_PARTITION variable=table type=cyclic factor=2 dim=1
    fixed: for (int32_t i = 0; i < 4; i++) {
#pragma HLS PIPELINE II=1
        y[i] = x[i] * (float)twice(table[i]);
    }
    counted: while (n > 0) {
#pragma HLS LOOP_TRIPCOUNT min=0 max=8
        n -= 1;
    }
    INSIDE
    return 0;
}
"""


def check(inside="", outside=""):
    return violations(GOOD.replace("INSIDE", inside).replace("OUTSIDE", outside))


def test_a_synthesisable_function_passes():
    assert check() == []


@pytest.mark.parametrize(
    ("inside", "outside", "message"),
    [
        ("goto fixed;", "", "line 19: goto"),
        ("top(n, x, y);", "", "recursion (top -> top)"),
        ("", "int b(int); int a(int n) { return b(n); } int b(int n) { return a(n); }", "recursion"),
        ("malloc(4);", "", "allocation (malloc)"),
        ("alloca(n);", "", "allocation (alloca)"),
        ("float z[n];", "", "an array without a constant size"),
        ("", "int f(int z[]) { return z[0]; }", "an array without a constant size"),
        ("int32_t (*f)(int32_t) = twice;", "", "a function pointer"),
        ("", "int apply(int f(int)) { return f(1); }", "a call to f, which is not defined here"),
        ("n = ((const int32_t *)x)[0];", "", "a pointer cast"),
        ("const float *p = x;", "", "a pointer"),
        ("y[0] = (x + 1)[0];", "", "pointer arithmetic"),
        ('printf("/*");', "", "a call to printf"),
        ("for (int i = 0; i < 4; i++) {}", "", "a loop without a label"),
        ("fixed: for (int i = 0; i < 4; i++) {}", "", "a second label fixed"),
        ("a: for (int i = 0; i < n; i++) {}", "", "neither a constant bound nor LOOP_TRIPCOUNT"),
        ("a: for (int i = n; i < 4; i++) {}", "", "neither a constant bound"),
        ("a: for (int i = 0; i < 4; i += n) {}", "", "neither a constant bound"),
        ("a: for (int i = 0; i < 4; i++) { i -= n; }", "", "neither a constant bound"),
        ("a: while (n) { n--; }", "", "neither a constant bound"),
        ("a: do { n--; } while (n);", "", "neither a constant bound"),
        ("\n#pragma HLS PIPELNE II=1\n", "", "an unknown pragma"),
        ("\n#pragma HLS PIPELINE II=0\n", "", "an unknown pragma"),
        ("\n#pragma HLS ARRAY_PARTITION variable=z type=complete dim=1\n", "", "a pragma for z, which is not declared"),
        ("n = ;", "", "not C99"),
    ],
)
def test_each_forbidden_construct_is_rejected(inside, outside, message):
    assert any(message in violation for violation in check(inside, outside))
