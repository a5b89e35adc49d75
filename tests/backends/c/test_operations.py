"""Each LLVM operation, at each width and on its edge cases, against LLVM's own code for it."""

import itertools

import numpy as np
import pytest

from barejax.backends.c.portable import to_c
from tests.backends.c.harness import COMPILERS, check_against_llvm, lower, run_sanitized

WIDTHS = [1, 8, 13, 16, 32, 40, 64]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = [kind + name for kind in "ou" for name in ("eq", "ne", "lt", "le", "gt", "ge")] + ["ord", "uno"]


class Function:
    """Collects results, each widened to 64 bits, of operations on x[0], x[1] and x[2]."""

    def __init__(self):
        self.lines, self.labels, self.declarations = [], [], set()
        self.inputs = [self.add(f"load i64, ptr {self.add(f'getelementptr i64, ptr %x, i32 {i}')}") for i in range(3)]

    def add(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def call(self, name, result, *arguments):
        self.declarations.add(f"declare {result} @llvm.{name}({', '.join(a.split()[0] for a in arguments)})")
        return f"call {result} @llvm.{name}({', '.join(arguments)})"

    def output(self, text, type_):
        value = self.add(text)
        if type_ in ("float", "double"):
            is_nan = self.add(f"fcmp uno {type_} {value}, 0.0")
            value = self.add(f"select i1 {is_nan}, {type_} 12345.0, {type_} {value}")
            type_, source = ("i32" if type_ == "float" else "i64"), type_
            value = self.add(f"bitcast {source} {value} to {type_}")
        value = value if type_ == "i64" else self.add(f"sext {type_} {value} to i64")
        self.lines.append(f"store i64 {value}, ptr {self.add(f'getelementptr i64, ptr %y, i32 {len(self.labels)}')}")
        self.labels.append(text)

    def lowered(self):
        body = "\n".join(self.lines)
        self.ir = f"define i32 @f_run(ptr %x, ptr %y, ptr %w) {{\n{body}\nret i32 0\n}}\n" + "\n".join(
            self.declarations
        )
        return lower(self.ir, ("int64", 3), ("int64", len(self.labels)), optimized=False)

    def check(self, values, compiler):
        lowered = self.lowered()
        calls = [(np.array([a, b, i], np.int64),) for i, (a, b) in enumerate(itertools.product(values, values))]
        check_against_llvm(self.ir, lowered, calls, compiler, self.labels)


def integer_operations(f, width):
    t = f"i{width}"
    a, b, c = (x if width == 64 else f.add(f"trunc i64 {x} to {t}") for x in f.inputs)
    for name in ("add", "sub", "mul", "and", "or", "xor"):
        f.output(f"{name} {t} {a}, {b}", t)
    for name in PREDICATES:
        f.output(f"icmp {name} {t} {a}, {b}", "i1")
    for name, result in itertools.product(("sitofp", "uitofp"), ("float", "double")):
        f.output(f"{name} {t} {a} to {result}", result)
    if width < 64:
        f.output(f"zext {t} {a} to i64", "i64")
    if width == 1:
        return
    amount = f.add(f"urem {t} {c}, {width}")
    for name in ("shl", "lshr", "ashr"):
        f.output(f"{name} {t} {a}, {amount}", t)
        f.output(f"{name} {t} {a}, {width - 1}", t)
    is_unsafe = f.add(f"icmp ult {t} {f.add(f'add {t} {b}, 1')}, 2")
    divisor = f.add(f"select i1 {is_unsafe}, {t} 3, {t} {b}")
    for name in ("sdiv", "udiv", "srem", "urem"):
        f.output(f"{name} {t} {a}, {divisor}", t)
    pair = f"{t} {a}", f"{t} {b}"
    for name in ("smin", "smax", "umin", "umax", "sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"):
        f.output(f.call(f"{name}.{t}", t, *pair), t)
    for name in ("scmp", "ucmp"):
        f.output(f.call(f"{name}.i8.{t}", "i8", *pair), "i8")
    for name in ("fshl", "fshr"):
        f.output(f.call(f"{name}.{t}", t, *pair, f"{t} {c}"), t)
    for name in ("abs", "ctlz", "cttz"):
        f.output(f.call(f"{name}.{t}", t, pair[0], "i1 false"), t)
    for name in ["ctpop", "bitreverse"] + ["bswap"] * (width % 16 == 0):
        f.output(f.call(f"{name}.{t}", t, pair[0]), t)
    for name in ("sadd", "ssub", "smul", "uadd", "usub", "umul"):
        both = f.add(f.call(f"{name}.with.overflow.{t}", f"{{{t},i1}}", *pair))
        f.output(f"extractvalue {{{t},i1}} {both}, 0", t)
        f.output(f"extractvalue {{{t},i1}} {both}, 1", "i1")
    half = f.add(f"ashr {t} {a}, {width // 2 + 1}")  # small enough for signed arithmetic
    for text in (f"mul {t} {half}, {half}", f"shl {t} {half}, 3", f"sub {t} 0, {half}", f"add {t} {half}, -5"):
        f.output(text, t)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_integers(compiler):
    f = Function()
    for width in WIDTHS:
        integer_operations(f, width)
    edges = [sign * (1 << width - 1) + step for width in WIDTHS[1:-1] for sign in (1, -1) for step in (-1, 0)]
    f.check([*edges, -(2**63), 2**63 - 1, -2, -1, 0, 1, 2, 7, 181, 46341, 0x0123456789ABCDEF], compiler)


def float_inputs(f, t):
    if t == "double":
        return [f.add(f"bitcast i64 {x} to double") for x in f.inputs[:2]]
    return [f.add(f"bitcast i32 {f.add(f'trunc i64 {x} to i32')} to float") for x in f.inputs[:2]]


def float_bits(t, count=0):
    dtype = np.dtype("f4" if t == "float" else "f8")
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 0.49999997, 127.9, 128, 2**23 - 0.5, 2**31, 2**32, 2**52 - 0.5, 2**63, 2**64]
    sizes += [info.max, info.tiny, info.smallest_subnormal, info.tiny / 3, np.inf, np.nan]
    return np.array([*sizes, *(-x for x in sizes)], dtype).view(f"i{dtype.itemsize}").tolist()


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(("t", "suffix"), [("float", "f32"), ("double", "f64")])
def test_floats(t, suffix, compiler):
    f = Function()
    a, b = float_inputs(f, t)
    for name in ("fadd", "fsub", "fmul", "fdiv"):
        f.output(f"{name} {t} {a}, {b}", t)
    f.output(f"fneg {t} {f.add(f'fneg {t} {a}')}", t)
    f.output(
        f"fpext float {a} to double" if t == "float" else f"fptrunc double {a} to float",
        "double" if t == "float" else "float",
    )
    for name in FLOAT_PREDICATES:
        f.output(f"fcmp {name} {t} {a}, {b}", "i1")
        f.output(f"xor i1 {f.add(f'fcmp {name} {t} {a}, {b}')}, true", "i1")
    for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round"):
        f.output(f.call(f"{name}.{suffix}", t, f"{t} {a}"), t)
    for name in ("copysign", "minimum", "maximum"):
        f.output(f.call(f"{name}.{suffix}", t, f"{t} {a}", f"{t} {b}"), t)
    for name in ("minnum", "maxnum"):  # either zero may be returned
        f.output(f"fadd {t} {f.add(f.call(f'{name}.{suffix}', t, f'{t} {a}', f'{t} {b}'))}, 0.0", t)
    for name, result in itertools.product(("fptosi", "fptoui"), ("i8", "i16", "i32", "i64")):
        f.output(f.call(f"{name}.sat.{result}.{suffix}", result, f"{t} {a}"), result)
    for bit in range(10):
        f.output(f.call(f"is.fpclass.{suffix}", "i1", f"{t} {a}", f"i32 {1 << bit}"), "i1")
    f.check(float_bits(t), compiler)


@pytest.mark.parametrize(("t", "dtype"), [("float", "f4"), ("double", "f8")])
def test_square_root_is_correctly_rounded(t, dtype):
    count, size = 20_000, int(dtype[1])
    ir = f"""
    declare {t} @llvm.sqrt.f{8 * size}({t})
    define i32 @f_run(ptr %x, ptr %y, ptr %w) {{
      %a = load {t}, ptr %x
      %root = call {t} @llvm.sqrt.f{8 * size}({t} %a)
      store {t} %root, ptr %y
      ret i32 0
    }}"""
    lowered = lower(ir, (dtype, 1), (dtype, 1))
    x = np.random.default_rng(0).integers(0, np.array(np.inf, dtype).view(f"i{size}"), count, f"i{size}").view(dtype)
    got = run_sanitized(to_c(lowered), lowered.signature, 16, [(value,) for value in x])
    np.testing.assert_array_equal([results[0][0] for _, results in got], np.sqrt(x))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_poison_that_is_discarded_is_not_undefined(compiler):
    f = Function()
    a, b, _ = f.inputs
    number = f.add(f"bitcast i64 {a} to double")
    never = f.add(f"icmp eq i64 {f.inputs[2]}, -1")
    for text in (
        f"add nsw i64 {a}, {b}",
        f"mul nsw i64 {a}, {b}",
        f"shl nsw i64 {a}, {b}",
        f"fptosi double {number} to i64",
    ):
        poison = f.add(text)
        for _ in range(2):  # a second use keeps C from skipping it
            f.output(f"select i1 {never}, i64 {poison}, i64 0", "i64")
    f.check([2**63 - 1, -(2**63), 100, -1], compiler)
