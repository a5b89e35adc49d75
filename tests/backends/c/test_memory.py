"""Bytes reached at any type and any offset, without a pointer cast."""

import itertools
import re

import numpy as np
import pytest

from barejax import CompileError
from barejax.backends.c.portable import to_c
from tests.backends.c.harness import COMPILERS, check_against_llvm, lower, run_sanitized

SIZES = {"i8": 1, "i16": 2, "i24": 3, "i32": 4, "i64": 8, "float": 4, "double": 8}


def function(lines, before=""):
    return before + "\ndefine i32 @f_run(ptr %x, ptr %y, ptr %w) {\n" + "\n".join(lines) + "\nret i32 0\n}"


def samples(dtype, length):
    """No byte is above 0x6f, so no float is a NaN, whose bits a copy may change."""
    return [(x.view(dtype),) for x in np.random.default_rng(0).integers(0, 0x70, (20, length), np.uint8)]


@pytest.mark.parametrize(
    ("dtype", "compiler"), [("uint8", "gcc"), ("int16", "clang"), ("float32", "gcc"), ("uint64", "clang")]
)
def test_every_type_at_every_offset(dtype, compiler):
    lines = ["%first = load i8, ptr %x, align 1", "%low = and i8 %first, 7", "%moving = zext i8 %low to i32"]
    cases = list(itertools.product(SIZES, ["0", "3", "%moving"]))
    for n, (type_, offset) in enumerate(cases):
        lines += [f"%y{n} = getelementptr i8, ptr %y, i32 {16 * n}"]
        lines += [
            f"%{a}p{n} = getelementptr i8, ptr %{b}, i32 {offset}" for a, b in (("x", "x"), ("w", "w"), ("y", f"y{n}"))
        ]
        lines += [f"%a{n} = load {type_}, ptr %xp{n}, align 1", f"store {type_} %a{n}, ptr %wp{n}, align 1"]
        lines += [f"%b{n} = load {type_}, ptr %wp{n}, align 1", f"store {type_} %b{n}, ptr %yp{n}, align 1"]
    ir, size = function(lines), np.dtype(dtype).itemsize
    lowered = lower(ir, (dtype, 16 // size), (f"u{size}", 16 * len(cases) // size), optimized=False)
    assert not re.search(r"\*\)", check_against_llvm(ir, lowered, samples(dtype, 16), compiler))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_pointers_that_move_and_swap(compiler):
    ir = function(
        [
            "entry:",
            "%local = alloca [8 x i32]",
            "call void @llvm.memcpy.p0.p0.i32(ptr %local, ptr @table, i32 32, i1 false)",
            "call void @llvm.memset.p0.i32(ptr %w, i8 1, i32 32, i1 false)",
            "br label %loop",
            "loop:",
            "%i = phi i32 [0, %entry], [%next, %loop]",
            "%from = phi ptr [%local, %entry], [%moved, %loop]",
            "%to = phi ptr [%w, %entry], [%from, %loop]",
            "%p = getelementptr i32, ptr %x, i32 %i",
            "%input = load i32, ptr %p",
            "%odd = trunc i32 %input to i1",
            "%chosen = select i1 %odd, ptr %from, ptr %p",
            "%value = load i32, ptr %chosen",
            "%moved = getelementptr i32, ptr %to, i32 1",
            "store i32 %value, ptr %moved",
            "%next = add i32 %i, 1",
            "%done = icmp eq i32 %next, 8",
            "br i1 %done, label %exit, label %loop",
            "exit:",
            "%half = getelementptr i8, ptr %y, i32 32",
            "call void @llvm.memcpy.p0.p0.i32(ptr %y, ptr %local, i32 32, i1 false)",
            "call void @llvm.memmove.p0.p0.i32(ptr %half, ptr %w, i32 32, i1 false)",
        ],
        "@table = private constant [2 x [4 x i32]] "
        "[[4 x i32] [i32 -2147483648, i32 2, i32 3, i32 4], [4 x i32] zeroinitializer]",
    )
    check_against_llvm(ir, lower(ir, ("int32", 8), ("int32", 16), 32), samples("int32", 32), compiler)


def test_an_address_that_is_right_only_modulo_two_to_the_32():
    lines = [
        "%bits = load i32, ptr %x",
        "%far = getelementptr i32, ptr %x, i32 %bits",
        "%near = getelementptr i8, ptr %far, i32 -8",
        "%value = load i32, ptr %near",
        "store i32 %value, ptr %y",
    ]
    lowered = lower(function(lines), ("int32", 2), ("int32", 1), optimized=False)
    ((_, (y,)),) = run_sanitized(to_c(lowered), lowered.signature, 16, [(np.int32([2**30 + 3, 77]),)])
    assert y[0] == 77


def test_constants_keep_every_bit():
    tables = {
        "[4 x float]": "[float 0x7FF8000020000000, float 0xFFF0000000000000, float -0.0, float 1.5]",
        "[2 x double]": "[double 0x0000000000000001, double 0x3FB999999999999A]",
        "[2 x i64]": "[i64 -9223372036854775808, i64 4294967296]",
        "[16 x i8]": 'c"\\00\\22\\\\ab ;,]\\FF012345"',
        "{ i8, i32, float, i16 }": "{ i8 1, i32 2, float 0x36A0000000000000, i16 -4 }",
    }
    before = "\n".join(f"@t{n} = private constant {type_} {value}" for n, (type_, value) in enumerate(tables.items()))
    lines = [f"%y{n} = getelementptr i8, ptr %y, i32 {16 * n}" for n in range(len(tables))]
    lines += [f"call void @llvm.memcpy.p0.p0.i32(ptr %y{n}, ptr @t{n}, i32 16, i1 false)" for n in range(len(tables))]
    ir = function(lines, before)
    check_against_llvm(ir, lower(ir, ("int8", 1), ("int8", 16 * len(tables)), optimized=False), samples("int8", 1))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["%p = load ptr, ptr %x", "store i8 0, ptr %p"], "pointer that is kept in memory"),
        (["%v = load <2 x i8>, ptr %x", "store <2 x i8> %v, ptr %y"], "vector"),
        (["%v = load float, ptr %x", "%r = frem float %v, 3.0", "store float %r, ptr %y"], "frem"),
    ],
)
def test_what_has_no_translation_is_refused(lines, message):
    with pytest.raises(CompileError, match=message):
        to_c(lower(function(lines), ("int8", 4), ("int8", 4)))
