"""A log feeds arguments by its header, and no missing value goes by without a word."""

import numpy as np
import pytest

from barejax import CompileError
from barejax.driver.inputs.arguments import Slot, read_arguments
from barejax.support.signature import Leaf

SPEED, GYRO = [0.5, -1.25], [[1, 2, 3], [4, 5.5, 6]]
CLEAN = "time,speed,gyro_x,gyro_y,gyro_z\n0.01,0.5,1,2,3\n0.02,-1.25,4,5.5,6\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, *texts, decimal=None, **shapes):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        shapes = shapes or {"gyro": (3,), "speed": ()}
        slots = [Slot(name, None if x is None else Leaf(name, x, np.dtype("float32"))) for name, x in shapes.items()]
        arguments = read_arguments(texts or ["log.csv"], slots, decimal=decimal)
        read.notes = " ".join(arguments.notes)
        return [slot.values.tolist() for slot in arguments.slots]

    return read


SAME_LOG = {
    "clean": CLEAN,
    "any order": "gyro[2],speed,gyro[0],gyro[1]\n3,0.5,1,2\n6,-1.25,4,5.5\n",
    "units and case": CLEAN.replace("speed", "Speed (m/s)").replace("gyro_x", "Gyro X [rad/s]").replace("_y", "Y"),
    "time stamps": CLEAN.replace("0.01", "2024-05-01 12:00:00.1").replace("0.02", '"May 1, 2024"'),
    "gaps in other columns": CLEAN.replace("\n", ",\n").replace("gyro_z,", "gyro_z,remark").replace("0.01", ""),
    "german": CLEAN.replace(",", ";").replace(".", ",").encode("utf-16"),
    "title and units": "speed test,run 3\n\n" + CLEAN.replace("z\n", "z\ns,m/s,rad/s,rad/s,rad/s\n"),
    "a remark of two lines": CLEAN.replace("0.01", '"first\nsecond"'),
    "totals": CLEAN + "Total,-0.75,5,7.5,9\n",
    "numpy": "# " + CLEAN.replace(",", " "),
    "pandas": "," + CLEAN.replace("\n0.01", "\n0,0.01").replace("\n0.02", "\n1,0.02"),
}


@pytest.mark.parametrize("form", SAME_LOG)
def test_a_log_as_people_save_it(read, form):
    assert read(SAME_LOG[form]) == [GYRO, SPEED]
    assert read(SAME_LOG[form], gyro=None, speed=None) == [GYRO, SPEED]
    assert read(SAME_LOG[form], speed=()) == [SPEED]


def test_columns_that_are_picked(read):
    assert read(CLEAN.replace("gyro_", "g"), "gyro=log.csv:gx,gy,gz", "log.csv") == [GYRO, SPEED]
    assert read(CLEAN.partition("\n")[2], "log.csv:3,4,5", "log.csv:2") == [GYRO, SPEED]
    assert read(CLEAN, "f32[2]:log.csv:speed", block=None) == [[SPEED]]
    assert read("x,y\n1,2\n3,4\n", x=(2,)) == [[[1, 2], [3, 4]]]  # a point, and not its first column
    assert read("qx,qy,qz,qw,t\n1,2,3,4,0\n", q=(4,)) == read("qw,qx,qy,qz,t\n1,2,3,4,0\n", q=(4,)) == [[[1, 2, 3, 4]]]


@pytest.mark.parametrize(
    "content, texts, message",
    [
        (CLEAN.replace("-1.25", ""), [], r"line 3, column 2 \(speed\): the cell is empty"),
        (CLEAN.replace("0.5", "NA"), [], r"line 2, column 2 \(speed\): 'NA' is not a number"),
        (CLEAN.replace("0.02,", ""), [], "line 3 has 4 cells, and the header has 5"),
        (CLEAN.replace("time", "speed"), [], "several columns for speed: 1, 2"),
        (CLEAN.replace("gyro_z", "other"), [], r"2 rows of 2 values, which is neither .* gyro, f32\[3\]"),
        (CLEAN, ["gyro=log.csv:gx"], "no column 'gx'; its columns are time, speed, gyro_x"),
        ("a,b\n1,2\n", [], "has the columns a, b\n  try: "),
        ("speed;gyro\n1,250;2,500\n", [], "ambiguous"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused(read, content, texts, message):
    with pytest.raises(CompileError, match=message):
        read(content, *texts)


@pytest.mark.parametrize(
    "content, line",
    [
        ('temp\n12\n""\n14\n', 3),
        ('temp\n""\n12\n14\n', 2),
        ('temp\n12\n14\n""\n', 4),
        ('""\n12\n14\n', 1),
        ("temp\nNA\n12\n14\n", 2),
        ("temp\n#N/A\n12\n14\n", 2),
        (",temp\n0,\n1,12\n2,14\n", 2),
        ('"","temp"\n"1",NA\n"2",12\n', 2),
    ],
)
def test_a_missing_value_is_refused_at_its_line(read, content, line):
    with pytest.raises(CompileError, match=f"line {line}, column"):
        read(content, x=())


@pytest.mark.parametrize("content, shape", [("temp\n12\n\n14\n", ()), ("a,b\n1,2\n,\n3,4\n", (2,))])
def test_an_empty_row_may_be_a_missing_sample_and_is_named(read, content, shape):
    assert len(read(content, x=shape)[0]) == 2 and "line 3" in read.notes
