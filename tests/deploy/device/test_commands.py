import json
import runpy

import numpy as np
import pytest

from barejax import compile
from barejax.cli import main
from barejax.deploy.run import serial_port
from barejax.packaging.upload import virtual_board
from barejax.registry import find_board

SOURCE = """
import jax.numpy as jnp
import numpy as np

def step(total, x, count):
    total = total + x["a"].sum()
    return total, {
        "half": x["a"].astype(jnp.float16) / 3,
        "brain": x["a"].astype(jnp.bfloat16) / 3,
        "complex": x["a"] * (1 + 2j),
        "flags": x["a"] > 0,
        "least": count - 1,
        "special": x["a"] / 0 * x["b"],
    }

def example_inputs():
    x = {"a": np.array([1e-6, -2.5, 300], np.float32), "b": np.array([0, 1, 1], np.uint8)}
    return np.float32(1), x, np.int32(-(2**31) + 1)
"""


@pytest.fixture
def barejax(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(tmp_path / "platformio"))
    monkeypatch.setattr(serial_port.list_ports, "comports", list)
    (tmp_path / "mixed.py").write_text(SOURCE)

    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    return run


def test_listings(barejax):
    boards = {board["name"]: board for board in barejax("boards")}
    assert (boards["bbcmicrobit"]["tested"], boards["pico"]["tested"]) == ("emulated", "compiled")
    assert "thumbv7em-none-eabihf" in {t["name"]: t for t in barejax("targets")}["cortex-m4f"]["triples"]


def test_flash_then_call_the_board(barejax, tmp_path, pio):
    program = "mixed.py:step --board bbcmicrobit --state 0"
    result = barejax(f"flash {program} --emulate -o project")
    assert result["check"]["passed"] and len(result["files"]) == 3
    (image := tmp_path / "served.hex").write_bytes((tmp_path / "project/.pio/build/qemu/firmware.hex").read_bytes())

    # A real board's upload is a command, which here does nothing, as the image is in place already.
    ini = tmp_path / "project/platformio.ini"
    ini.write_text(ini.read_text().partition("upload_command")[0] + "upload_command = true\n")
    np.save("a.npy", np.arange(9, dtype=np.float32).reshape(3, 3))
    with virtual_board(image, find_board("bbcmicrobit")) as port:
        result = barejax(f"run {program} --port {port} --input x.a=a.npy")
        assert result["check"]["passed"] and result["results"]["total"] == [4, 16, 37] and result["cycles"] is not None
        assert barejax(f"flash {program} --port {port} -o project")["check"]["passed"]
        (tmp_path / "mixed.py").write_text(SOURCE.replace("count - 1", "count - 2"))
        assert "holds another build of step" in barejax(f"run {program} --port {port}", 1)["error"]
    assert "1 succeeded" in pio(tmp_path / "project", "test")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flash mixed.py:step --target cortex-m3", "flash needs --board"),
        ("flash mixed.py:step --board bbcmicrobit", "no board is connected"),
        ("flash mixed.py:step --board pico --port absent", "there is no such port"),
        ("flash mixed.py:step --board pico --emulate", "QEMU cannot play pico"),
        ("flash mixed.py:step --board pynq-z2", "vitis_hls"),
        ("package mixed.py:step --target host", "has no package"),
        ("package mixed.py:step --board pico --constants-section a,b", "cannot name a section"),
        ("run mixed.py:step --target cortex-m3 --port", "no board is connected"),
        ("run mixed.py:step --target host --port absent", "which no board runs"),
    ],
)
def test_bad_input_writes_nothing(line, message, barejax, tmp_path):
    assert message in barejax(line, 1)["error"]
    assert not (tmp_path / "build").exists()


def test_a_missing_uploader_is_named(barejax, tmp_path):
    board = find_board("stm32vldiscovery").file.read_text().replace("openocd", "absent-uploader")
    (tmp_path / "mine.toml").write_text(board)
    error = barejax("flash mixed.py:step --board mine.toml --bootloader", 1)["error"]
    assert "the uploader absent-uploader is not installed" in error


def test_portable_c_is_a_library_alone(barejax, tmp_path):
    assert barejax("package mixed.py:step --target c --name mixed")["package"]["library"] == "build/mixed"
    assert {"library.json", "src"} <= {path.name for path in (tmp_path / "build/mixed").iterdir()}


ACCUMULATOR = """
import jax.numpy as jnp

class Accumulator:
    def __init__(self):
        self.total, self.gain, self.calls = jnp.zeros((2, 2)), 2.0, 0

    def add(self, x: float):
        self.total, self.calls = self.total + self.gain * x, self.calls + 1
        return self.total[0, 0]

    def clear(self):
        self.total = jnp.zeros((2, 2))

accumulator = Accumulator()
"""


def test_an_object_is_flashed_tested_and_called(barejax, tmp_path, pio):
    (tmp_path / "sums.py").write_text(ACCUMULATOR)
    (tmp_path / "log.csv").write_text("t,x\n0,1\n1,2.5\n")
    words = "sums.py:accumulator --method add --method clear --replay add --parameter gain --board netduinoplus2"
    assert barejax(f"flash {words} --input log.csv --emulate -o project")["check"]["passed"]
    (image := tmp_path / "served.hex").write_bytes((tmp_path / "project/.pio/build/qemu/firmware.hex").read_bytes())
    subject, methods = runpy.run_path("sums.py")["accumulator"], {"add": (np.float32(0),), "clear": ()}
    program = compile(subject, methods=methods, parameters=["gain"], board="netduinoplus2")
    with virtual_board(image, find_board("netduinoplus2")) as port, program.connect(port) as board:
        board.gain = 3
        assert (board.add(1.0), board.add(2.0), board.new().add(1.0), board.clear(), board.add(1.0)) == (
            3,
            9,
            2,
            None,
            3,
        )
        assert board.calls == 3 and board.cycles is not None
    assert "3 succeeded" in pio(tmp_path / "project", "test")
