"""Logs and objects on the command line, and what a rebuild leaves in its folder."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

TILT = Path(__file__).resolve().parents[2] / "examples" / "tilt"
FUNCTIONS = """
import jax.numpy as jnp, numpy as np
def step(total, wanted, speed):
    return total + jnp.sqrt(wanted - speed)
def other(total, wanted, speed):
    return total * speed
def example_inputs():
    return np.float32(0), np.float32(1), np.float32(1)
"""


@pytest.fixture(autouse=True)
def files(barejax):
    shutil.copytree(TILT, ".", dirs_exist_ok=True)
    Path("f.py").write_text(FUNCTIONS)
    Path("log.csv").write_text("speed,t,wanted\n" + "1,now,5\n" * 7 + "2,now,1\n" + "1,now,5\n" * 2)


def test_a_class_on_a_log_gives_what_python_does(barejax):
    line = "run tilt.py:Tilt --method predict --method update --input imu.csv --target host --save out.csv --report"
    done = barejax(line)
    assert done.code == 0 and "Ran 200 samples on the host: agrees with Python" in done.out
    tilt, log = (
        runpy.run_path("tilt.py")["Tilt"](),
        np.loadtxt("imu.csv", delimiter=",", skiprows=1, usecols=range(1, 5)),
    )
    angles = [tilt.predict(row[0]) or tilt.update(row[1:]) for row in log]
    header, *rows = (line.split(",") for line in Path("out.csv").read_text().splitlines())
    np.testing.assert_allclose(np.float32(rows)[:, header.index("update.result0")], angles, atol=1e-5)
    assert float(rows[-1][header.index("self.P[1][1]")]) == pytest.approx(tilt.P[1, 1], 1e-3)
    page = Path("tilt.html").read_text()
    assert [page.count(f'<path class="{kind}"') for kind in ("device", "reference", "error")] == [7, 7, 7]


def test_an_object_needs_its_methods_named(barejax):
    assert (
        "--method for each of its methods to compile (predict, update)" in barejax("run tilt.py:Tilt --target host").err
    )
    assert "nothing gives the type of accel" in barejax("run tilt.py:Tilt --target host --method update").err


def test_the_first_sample_that_is_not_finite_and_its_line(barejax):
    line = "run f.py:step --target host --state 0 --input log.csv"
    done = barejax(line, "--json", "--report", "page.html")
    assert (
        done.data["results"]["total"][:7] == [2, 4, 6, 8, 10, 12, 14]
        and done.data["check"]["not_finite"]["sample"] == 7
    )
    assert "sample 7: total is nan" in Path("page.html").read_text()
    assert (
        "sample 7: step failed with status -1001: a NaN was made\n  at f.py:4" in barejax(line, "--checks", "nan").err
    )
    assert "would overwrite the input" in barejax(line, "--save", "log.csv").err


def test_a_rebuild_removes_only_what_it_made_and_outdated(barejax):
    def build(function, *flags):
        done = barejax(f"build f.py:{function} --name n --board netduinoplus2", *flags)
        return sorted(path.name for path in Path("build").iterdir()), done.err

    whole, _ = build("step", "--emit", "llvm")
    assert build("step", "--no-firmware") == (whole, "")  # it still matches
    Path("build/firmware.hex").write_text("mine")
    names, notes = build("other", "--no-firmware")
    assert names == ["firmware.hex", "libn.a", "n.h", "n.json"]
    assert "removed firmware.bin, firmware.elf, n.llvm.ll" in notes and "also holds firmware.hex" in notes
    assert build("other", "--no-firmware", "--target", "c")[0] == ["firmware.hex", "n.c", "n.h", "n.json"]
    assert "derived" not in json.loads(Path("build/n.json").read_text())
