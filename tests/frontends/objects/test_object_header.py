"""An object's header, used from C and C++ with another compiler than ours."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import barejax


class Stage:
    def __init__(self, start):
        self.on, self.z = False, np.float32([start, 0])


class Mixed:
    """Fields of every alignment, and names that C has taken."""

    def __init__(self):
        self.small, self.I, self.stages = np.int8(3), np.eye(2), [Stage(1), Stage(2)]
        self._phase, self.half, self.gain = 1 + 0j, np.int16([1, 2, 3]), 2.0

    def delete(self, x, small):
        self.small, self.I, self._phase, self.half = (
            self.small + small,
            self.I * self.gain,
            self._phase * 1j,
            -self.half,
        )
        for stage in self.stages:
            stage.on, stage.z = small > 0, stage.z + x
        return self.I[1, 1] + self.stages[1].z[0]

    def nothing(self):
        pass


PRINT = """printf("%d %g %d %g %g %d %g %d", f.small, f.I_[1][1], f.stages[1].on, f.stages[1].z[0], f._phase[1],
                  f.half[2], y, (int)sizeof(pid_state_t));"""
IN_C = """pid_state_t f; pid_workspace_t w; int8_t small = 2; pid_init(&f); f.gain = 3;
          if (pid_nothing(&f, &w) || pid_delete(&f, x, &small, &y, &w)) { return 1; }"""
IN_CPP = "barejax::Pid f; f.gain = 3; if (f.nothing() || f.delete_(x, 2, &y)) { return 1; }"


@pytest.mark.parametrize("target, code", [("host", "libpid.a"), ("c", "pid.c")])
def test_the_struct_and_the_class(target, code, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    methods = {"delete": (np.zeros(2, np.float32), np.int8(0)), "nothing": ()}
    barejax.compile(Mixed(), methods=methods, parameters=["gain"], name="pid", target=target).save(tmp_path)
    size = json.loads((tmp_path / "pid.json").read_text())["struct"]["bytes"]
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-O2"]
    if target == "c":
        subprocess.run(["gcc", "-std=c99", *flags, "-c", code], cwd=tmp_path, check=True)
    for compiler, main, body in (("gcc", "main.c", IN_C), ("g++", "main.cpp", IN_CPP)):
        includes = '#include <complex.h>\n#include <stdio.h>\n#include <sys/types.h>\n#include "pid.h"\n'
        (tmp_path / main).write_text(f"{includes}int main(void) {{ float x[] = {{5, 6}}, y; {body} {PRINT} }}\n")
        subprocess.run([compiler, *flags, main, code.replace(".c", ".o"), "-o", "main"], cwd=tmp_path, check=True)
        assert subprocess.check_output([tmp_path / "main"], text=True, timeout=30) == f"5 3 1 7 1 -3 10 {size}"
