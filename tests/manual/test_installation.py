"""barejax as users get it: installed, away from the checkout, in a folder with spaces in its name."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")

SOURCES = {"barejax": ".", "barejax-core": "toolchain"}

pytestmark = pytest.mark.skipif(not UV, reason="uv is not installed")


def run(*words, folder=ROOT, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Each by way of its sdist."""
    folder = tmp_path_factory.mktemp("wheels")
    for source in SOURCES.values():
        run(UV, "build", ROOT / source, "--python", sys.executable, "--out-dir", folder)
    return {path.name.partition("-")[0].replace("_", "-"): path for path in folder.glob("*.whl")}


def does_the_main_job(command, tmp_path, **variables):
    folder = tmp_path / "my filter"
    folder.mkdir()
    shutil.copy(ROOT / "examples" / "workloads" / "fir.py", folder / "low pass.py")
    words = ["build", "low pass.py:step", "--board", "netduinoplus2", "--check", "--report", "--json", "-o", "out put"]
    assert json.loads(run(*command, *words, folder=folder, **variables))["check"]["passed"]
    assert {"firmware.bin", "libstep.a", "step.html"} <= {path.name for path in (folder / "out put").iterdir()}


def test_the_wheel_holds_all_that_a_build_needs(wheels, tmp_path):
    """The dependencies are those of this environment, which makes it quick."""
    packages = tmp_path / "site packages"
    full, core = (zipfile.ZipFile(wheels[name]) for name in SOURCES)
    assert {name for name in full.namelist() if name.startswith("barejax/")} <= set(core.namelist())
    core.extractall(packages)
    where = run(sys.executable, "-c", "import barejax; print(barejax.__file__)", PYTHONPATH=str(packages))
    assert where.startswith(str(packages))
    does_the_main_job([sys.executable, "-m", "barejax"], tmp_path, PYTHONPATH=str(packages))


def test_the_core_is_barejax_without_catalyst():
    full, core = (
        tomllib.loads((ROOT / source / "pyproject.toml").read_text())["project"] for source in SOURCES.values()
    )
    needs = [
        need.replace("jax==", "jax>=")
        for need in full["dependencies"]
        if not need.startswith(("pennylane", "openqasm3"))
    ]
    assert core["dependencies"] == needs
    for project in (full, core):
        project["optional-dependencies"] |= {"test": None, "benchmark": None}
    for key in ("version", "requires-python", "scripts", "optional-dependencies"):
        assert core[key] == full[key]


def test_every_module_imports_without_posix():
    script = """import importlib, os, pkgutil, signal, sys
sys.modules.update(dict.fromkeys(["catalyst", "pennylane"]))
def import_all():
    import barejax
    for module in pkgutil.walk_packages(barejax.__path__, "barejax.", lambda name: None):
        try:
            module.name == "barejax.__main__" or importlib.import_module(module.name)
        except ImportError as error:
            assert (error.name or "").partition(".")[0] not in ("barejax", *POSIX), (module.name, error)
POSIX = ["fcntl", "termios", "tty", "pty", "resource", "pwd"]
import_all()  # other packages look at the real system
for name in [name for name in sys.modules if name.startswith("barejax")]:
    del sys.modules[name]
sys.modules.update(dict.fromkeys(POSIX))
del os.killpg, os.RTLD_NOW, signal.SIGURG, signal.SIGKILL
sys.platform = "win32"
import_all()"""
    run(sys.executable, "-c", script, PYTHONPATH=str(ROOT / "toolchain"))


@pytest.mark.sweep
@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"])
@pytest.mark.parametrize("name", SOURCES)
def test_resolves_on_other_systems(name, platform):
    flags = ["--python-platform", platform, "--python-version", "3.12", "--only-binary", "jaxlib,llvmlite,ziglang"]
    pins = run(UV, "pip", "compile", ROOT / SOURCES[name] / "pyproject.toml", *flags, MACOSX_DEPLOYMENT_TARGET="14.0")
    assert "\njax==" in pins
    assert ("\npennylane-catalyst==" in pins) == (name == "barejax" and "apple" in platform)


@pytest.mark.sweep
@pytest.mark.parametrize("version, origin", [("3.11", "git"), ("3.13", "wheel")])
@pytest.mark.parametrize("name", SOURCES)
def test_a_new_environment(name, version, origin, wheels, tmp_path):
    found = subprocess.run([UV, "python", "find", "--system", version], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(f"Python {version} is not installed")
    environment = tmp_path / "new venv"
    run(UV, "venv", "--python", found.stdout.strip(), environment)
    url = f"git+{ROOT.as_uri()}" + "#subdirectory=toolchain" * (name == "barejax-core")
    run(UV, "pip", "install", "--python", environment, wheels[name] if origin == "wheel" else url)
    command = [environment / "bin" / "barejax"]
    assert json.loads(run(*command, "doctor", "--json"))["ready"]
    does_the_main_job(command, tmp_path, BAREJAX_CACHE_DIR=str(tmp_path / "new cache"))
