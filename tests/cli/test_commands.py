import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import barejax as package
from barejax.cli import COMMANDS
from barejax.driver.program import Program

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-system-arm"), reason="QEMU is not installed")

MODULE = """
import jax.numpy as jnp
import numpy as np

print("loading")

def total(state, block):
    return state + block.sum(), block * 2

def example_inputs():
    return np.float32(10), np.zeros(3, np.float32)
"""
PLAIN = """
import jax.numpy as jnp

def scale(x, gain=3):
    return x * gain

def product(a, b):
    return a @ b

def log(x):
    return jnp.log(x)
"""


@pytest.fixture(autouse=True)
def modules(barejax):
    Path("total.py").write_text(MODULE)
    Path("plain.py").write_text(PLAIN)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_help_loads_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "barejax", "build", "--help"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--target" in done.stdout and "barejax.cli" in loaded
    assert not loaded & {"jax", "numpy", "llvmlite", "elftools", "platformio"}


@pytest.mark.parametrize("command", [command.name for command in COMMANDS])
def test_every_command_answers_in_json(barejax, command):
    done = barejax(command, "--json")
    assert done.data and (done.code == 0 or "SOURCE" in done.data["error"])


@needs_qemu
def test_build_writes_checked_firmware_and_stages(barejax):
    done = barejax("build total.py:total --board netduinoplus2 --state 0 --check --emit llvm --report --json")
    assert (done.code, done.data["check"]["ran"], done.data["check"]["passed"]) == (0, "in QEMU", True)
    files = contents("build")
    assert set(files) == {Path(file).name for file in done.data["files"]}
    assert set(files) >= {"total.h", "libtotal.a", "total.json", "total.html", "firmware.elf", "firmware.hex"}
    assert len(files["firmware.bin"]) == done.data["firmware"]["flash_bytes"] > done.data["flash_bytes"]
    assert b"@total_run(" in files["total.llvm.ll"]


def test_without_qemu_build_checks_on_the_host_and_run_says_so(barejax, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = barejax("build total.py:total --target cortex-m4f --check --no-firmware")
    assert done.code == 0 and "on the host, as qemu-system-arm is not installed: agrees with JAX" in done.out
    done = barejax("run total.py:total --target cortex-m4f")
    assert done.code == 1 and "qemu-system-arm" in done.err


def test_the_host_gets_an_executable(barejax):
    assert barejax("build total.py:total --target host").code == 0
    assert "10" in subprocess.check_output(["build/total"], env={}, text=True, timeout=30)


def test_a_failed_build_leaves_the_earlier_output(barejax, monkeypatch):
    command = "build total.py:total --target host --no-firmware"
    assert barejax(command).code == 0
    earlier = contents("build")
    Path("total.py").write_text(MODULE.replace("* 2", "* 3"))
    assert barejax(command, "--emit", "nothing").code == 1
    call = Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda *arguments: [x + 1 for x in call(*arguments)])
    done = barejax(command, "--check")
    assert done.code == 1 and "is 11.0, not 10.0" in done.out
    assert contents("build") == earlier
    assert barejax("run total.py:total --target host").code == 1
    assert barejax("run total.py:total --target host", "--atol", "1.5").code == 0


@pytest.mark.parametrize(
    "inputs", [["rows.csv"], ["block=rows.npy"], ["stream.wav"], ["named.npz"], ["f32[3]:rows.csv"]]
)
def test_many_samples_run_with_the_state_carried_along(barejax, inputs):
    rows = np.float32([[0.5, 0.25, 0.125], [-0.5, 0, 0.25]])
    Path("rows.csv").write_text("x;y;z\n0,5;0,25;0,125\n-0,5;0;0,25\n")
    np.save("rows.npy", rows)
    np.savez("named.npz", block=rows, state=np.float32(10))
    soundfile.write("stream.wav", rows.ravel(), 8000, "PCM_24")
    done = barejax("run total.py:total --target host --state 0 --json --save out.npz --input", *inputs)
    assert done.data["check"]["samples"] == 2 and done.data["check"]["passed"]
    assert list(done.data["results"].values()) == [[10.875, 10.625], (2 * rows).tolist()]
    assert np.load("out.npz")["state"].tolist() == [10.875, 10.625]


def test_types_stand_in_for_examples(barejax):
    done = barejax("run plain.py:product --target host --json --input i8[2,3] --input i8[3]")
    assert done.data["check"]["passed"] and np.shape(*done.data["results"].values()) == (1, 2)


@pytest.mark.parametrize("sizes, lengths", [("--variants n=2,5", [2, 5]), ("--bounds n=6", [1, 6])])
def test_symbolic_sizes_are_each_run(barejax, sizes, lengths):
    done = barejax(f"run plain.py:scale --target host --json --input f32[n,2] {sizes}")
    assert done.data["check"]["passed"] and list(map(len, *done.data["results"].values())) == lengths


def test_json_stays_valid_with_nan(barejax):
    np.save("x.npy", [-1.0, 0.0, 1.0])
    done = barejax("run plain.py:log --target host --json --input x.npy")
    assert list(done.data["results"].values()) == [[["nan", "-inf", 0.0]]] and done.data["check"]["passed"]


def test_a_model_is_compared_with_recorded_outputs(barejax, shared_data):
    model = shared_data / "mlperf-tiny" / "ad.tflite"
    done = barejax("run", model, "--target", "host", "--input", model.with_suffix(".npz"))
    assert done.code == 0 and "samples on the host: agrees with the recorded outputs" in done.out


@pytest.mark.parametrize(
    "words, message",
    [
        ("total.py:total", "give a target or a board"),
        ("total.py:total --target cortex-m4", "cortex-m4f"),
        ("total.py:totl --target host", "has no 'totl'\n  its functions: total"),
        ("total.py --target host", "as in total.py:total"),
        ("total.py:np --target host", "is a module, not a function"),
        ("absent.py:f --target host", "there is no file absent.py"),
        ("absent.tflite --target host", "absent.tflite"),
        ("model.pb --target host", "SOURCE is file.py:function"),
        (
            "broken.py:f --target host",
            "loading broken.py failed: ZeroDivisionError: division by zero\n  at broken.py:2",
        ),
        ("syntax.py:f --target host", "at syntax.py:1"),
        ("plain.py:product --target host", "nothing gives the type of a, b"),
        ("plain.py:product --target host --input f32[2]", "1 input(s) given for 2 argument(s): a, b"),
        ("plain.py:product --target host --input f32[2] f32[3]", "plain.py:8"),
        ("plain.py:log --target host --input f33[2]", "unknown element type 'f33'"),
        ("plain.py:log --target host --input f32[-2]", "'-2' in f32[-2] is not a size"),
        ("plain.py:log --target host --input y=f32[2]", "there is no argument 'y'"),
        ("plain.py:log --target host --input absent.csv", "cannot read absent.csv"),
        ("plain.py:log --target host --input f32[2] --name a-b", "try: a_b"),
        ("plain.py:log --board bbcmicrobit --input f32[4000]", "bytes of RAM, and bbcmicrobit has 16,384"),
        ("plain.py:log --target host --input f32[2] --no-firmware -o plain.py", "it is a file"),
        ("plain.py:log --target host --reserve-ram lots", "is not a number of bytes"),
    ],
)
def test_bad_input_gets_one_message(barejax, words, message):
    Path("broken.py").write_text("x = 1\nx / 0\n")
    Path("syntax.py").write_text("def f(:\n")
    done = barejax(f"build {words}")
    assert done.code in (1, 2) and not done.out and not Path("build").exists()
    assert message in done.err and done.err.count("error:") == 1
    assert "Traceback" not in done.err and "a fault in barejax" not in done.err


def test_hostile_names_stay_text(barejax):
    folder = Path('*/ "it\'s" <b> é'.replace("/", "∕"))
    folder.mkdir()
    (folder / "<script>&.py").write_text(
        "import numpy as np\n"
        "def größe(int, d):\n"
        "    return {'a-b': int @ d['*/'] @ int, '</td>': d['\"']}  # <script>alert(1)</script> */\n"
        "def example_inputs():\n"
        "    return np.eye(12, dtype='f4'), {'*/': np.eye(12, dtype='f4'), '\"': np.int8(1)}\n"
    )
    done = barejax(
        "build", f"{folder}/<script>&.py:größe", "--target", "c", "--check", "--report", "-o", folder / "out"
    )
    assert done.code == 0, done.err
    (page,), (source,), (header,) = ((folder / "out").glob(f"*.{suffix}") for suffix in ("html", "c", "h"))
    assert "<script" not in page.read_text() and "&lt;script&gt;" in page.read_text()
    subprocess.run(["gcc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-include", header, source], check=True)


SLEEPING = "import time\nprint('started', flush=True)\ntime.sleep(120)\n"
INSIDE_XLA = """
import threading, jax
endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x >= 0, abs, x))
endless(-1.0).block_until_ready()
threading.Timer(1, print, ["started"], {"flush": True}).start()
endless(1.0).block_until_ready()
"""


@pytest.mark.parametrize(
    ("stop", "source"),
    [(signal.SIGINT, SLEEPING), (signal.SIGTERM, SLEEPING), (signal.SIGINT, INSIDE_XLA)],
    ids=["Ctrl-C", "SIGTERM", "Ctrl-C inside XLA"],
)
def test_an_interrupted_build_ends_quietly(stop, source):
    Path("slow.py").write_text(source)
    command = [sys.executable, "-m", "barejax", "build", "slow.py:f", "--target", "host"]

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on ignoring it
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
        assert "started\n" in iter(process.stderr.readline, "")
        process.send_signal(stop)
        assert (process.wait(60), process.stderr.read().splitlines()[-1]) == (130, "error: interrupted")
    assert not Path("build").exists()
