"""barejax as users get it: installed, away from the checkout, in a folder with spaces in its name."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")

pytestmark = pytest.mark.skipif(not UV, reason="uv is not installed")


def run(*words, folder=ROOT, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder)
    return next(folder.glob("*.whl"))


def does_the_main_job(command, tmp_path, **variables):
    folder = tmp_path / "my filter"
    folder.mkdir()
    shutil.copy(ROOT / "examples" / "workloads" / "fir.py", folder / "low pass.py")
    words = ["build", "low pass.py:step", "--board", "netduinoplus2", "--check", "--report", "--json", "-o", "out put"]
    assert json.loads(run(*command, *words, folder=folder, **variables))["check"]["passed"]
    assert {"firmware.bin", "libstep.a", "step.html"} <= {path.name for path in (folder / "out put").iterdir()}


def test_the_wheel_holds_all_that_a_build_needs(wheel, tmp_path):
    """The dependencies are those of this environment, which makes it quick."""
    packages = tmp_path / "site packages"
    zipfile.ZipFile(wheel).extractall(packages)
    where = run(sys.executable, "-c", "import barejax; print(barejax.__file__)", PYTHONPATH=str(packages))
    assert where.startswith(str(packages))
    does_the_main_job([sys.executable, "-m", "barejax"], tmp_path, PYTHONPATH=str(packages))


@pytest.mark.sweep
@pytest.mark.parametrize("version, origin", [("3.11", "git"), ("3.13", "wheel")])
def test_a_new_environment(version, origin, wheel, tmp_path):
    found = subprocess.run([UV, "python", "find", "--system", version], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(f"Python {version} is not installed")
    environment = tmp_path / "new venv"
    run(UV, "venv", "--python", found.stdout.strip(), environment)
    run(UV, "pip", "install", "--python", environment, wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    command = [environment / "bin" / "barejax"]
    assert json.loads(run(*command, "doctor", "--json"))["ready"]
    does_the_main_job(command, tmp_path, BAREJAX_CACHE_DIR=str(tmp_path / "new cache"))
