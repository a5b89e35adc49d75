"""Whatever things are called, the header is valid C and C++."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

from barejax import CompileError
from barejax.deploy.library import header
from barejax.deploy.library.c_header import comment_text
from barejax.support.names import c_names, check_program_name, default_program_name
from barejax.support.signature import Dimension, Leaf, Signature

HOSTILE = ["int", "a-b", "a_b", "a.b", "*/", '"quoted"', "θ", "größe", "速度", "", "0", "class", "workspace", "qpu"]
HOSTILE += ["NULL", "errno", "I", "linux", "int32_t", "INT8_MAX", "__x", "_X", "q", "Q", "x" * 300, "x" * 301, "a\\\nb"]
HOSTILE += ["n", "a_b_2", "BAREJAX_OK", "bool", "??/"]
COMPILERS = [
    ["gcc", "-std=c99"],
    ["gcc", "-std=gnu2x"],
    ["g++", "-std=c++11", "-xc++"],
    ["g++", "-std=gnu++20", "-xc++"],
]


def compiles(compiler, text):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    command = [
        *compiler,
        *["-xc"] * (compiler[0] == "gcc"),
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        "-fsyntax-only",
        "-",
    ]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("compiler", COMPILERS)
def test_hostile_names_give_a_valid_header(compiler):
    names = c_names(HOSTILE)
    leaves = tuple(Leaf(name, (size + 1,), np.dtype("float32")) for size, name in enumerate(names))
    dimensions = (Dimension("double", 4), Dimension("n", 8, (4, 8)))
    text = "#include <errno.h>\n#include <stdio.h>\n" + "#include <complex.h>\n" * (compiler[0] == "gcc")
    text += header(Signature("int", leaves, (), dimensions, qubits=2), 16, 0)
    text += "".join(f"/* {comment_text(name)}\n{comment_text(name)}*/\n".replace("*/\n", " */\n") for name in HOSTILE)
    compiles(compiler, text)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_header_describes_every_kind_of_leaf(compiler):
    inputs = (
        Leaf("cov", (7, 3), np.dtype("float32"), is_state=True),
        Leaf("image", (4,), np.dtype("int8"), scale=0.5, zero_point=-128),
        Leaf("flag", (), np.dtype(bool)),
        Leaf("half", (8, 2), np.dtype(ml_dtypes.bfloat16), symbolic_shape=("n", "2")),
    )
    outputs = (Leaf("bins", (5,), np.dtype("complex64")), Leaf("count", (), np.dtype("uint64")))
    text = header(Signature("ekf", inputs, outputs, (Dimension("n", 8),)), 48, 160)
    text += text + header(Signature("other", (), outputs), 16, 0)
    text += """
    int32_t (*run)(int32_t, float *, const int8_t *, const bool *, const uint16_t *, float *, uint64_t *, void *)
        = ekf_run;
    void (*init)(float *) = ekf_init;
    float scale = EKF_IMAGE_SCALE;
    typedef char sizes[EKF_COV_LENGTH == 21 && EKF_COV_DIM1 == 3 && EKF_BINS_LENGTH == 10 && EKF_N_MAX == 8 ? 1 : -1];
    typedef char memory[sizeof(ekf_workspace_t) == 48 && __alignof__(ekf_workspace_t) == 16 ? 1 : -1];
    typedef char codes[1-EKF_IMAGE_ZERO_POINT == 129 && BAREJAX_ERR_SIZE == -1 && EKF_STACK_BYTES == 160 ? 1 : -1];
    """
    compiles(compiler, text)


def test_valid_names_are_kept_and_the_rest_stay_recognisable():
    wanted = ["a-b", "a_b", "θ", "größe", "int", "Q", "params['w'][0]"]
    assert c_names(wanted) == ["a_b_2", "a_b", "theta", "gro_e", "arg_int", "Q", "params_w_0"]


@pytest.mark.parametrize(
    "name", ["a-b", "*/", "../x", "it's", "größe", "", "1st", "_x", "x\n", "stdint", "barejax", "x" * 64]
)
def test_a_bad_program_name_is_refused_with_a_good_one(name):
    with pytest.raises(CompileError, match=f"cannot name a program: .*\n  try: {default_program_name(name)}$"):
        check_program_name(name)
    check_program_name(default_program_name(name))
