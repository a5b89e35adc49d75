"""Build each float work with its peer, behind the C interface that barejax has, and keep the fastest build."""

import hashlib
import itertools
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import MACHINES, run_tool
from benchmarks.works import MAIN_TARGET, ROOT, Work

_CMSIS_DSP = "cmsisdsp-1.10.3"
_CMSIS_DSP_SHA256 = "307d32298faa7c58db912851027fce35f886fec7eb1a27c4b309ce1a97f47519"
_DOWNLOADS = ROOT / "build" / "peers"
_WORKSPACE_BYTES = 2048

_GCC = ["arm-none-eabi-gcc", *MACHINES[MAIN_TARGET].flags.split(), "--specs=picolibc.specs"]
_CLANG = [sys.executable, "-m", "ziglang", "cc", "-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"]
_LEVELS = ("-O2", "-O3 -ffast-math")
_UNROLLING = ("", "-funroll-loops -DARM_MATH_LOOPUNROLL")
_FUSING = ("-ffp-contract=fast", "-ffp-contract=off")

_CONSTANTS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "fir": lambda module: {"REVERSED_TAPS": module["TAPS"][::-1]},
    "biquad": lambda module: {"SECTIONS": module["SECTIONS"][:, [0, 1, 2, 4, 5]] * [1, 1, 1, -1, -1]},
    "policy": lambda module: {
        f"{kind}{number}": array.T
        for number, layer in enumerate(module["LAYERS"])
        for kind, array in zip(("WEIGHTS", "BIAS"), layer)
    },
    "mpc": lambda module: {name: module[name] for name in ("INVERSE", "LINEAR", "RHO", "LIMIT")},
}


def _cmsis_dsp() -> Path:
    """Its sources, from the package index."""
    if not (_DOWNLOADS / _CMSIS_DSP).is_dir():
        requirement = _CMSIS_DSP.replace("-", "==")
        run_tool(
            sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=cmsisdsp", "-d", _DOWNLOADS, requirement
        )
        sdist = _DOWNLOADS / f"{_CMSIS_DSP}.tar.gz"
        if hashlib.sha256(sdist.read_bytes()).hexdigest() != _CMSIS_DSP_SHA256:
            raise RuntimeError(f"{sdist} is not the file that the benchmarks were written for")
        with tarfile.open(sdist) as archive, tempfile.TemporaryDirectory(dir=_DOWNLOADS) as scratch:
            archive.extractall(scratch, filter="data")
            Path(scratch, _CMSIS_DSP).rename(_DOWNLOADS / _CMSIS_DSP)
    return _DOWNLOADS / _CMSIS_DSP


def _write_sources(work: Work, folder: Path) -> None:
    arrays = _CONSTANTS[work.name](work.namespace) if work.name in _CONSTANTS else {}
    lines = [
        f"static const float {name}[] = {{{', '.join(f'{float(value).hex()}f' for value in np.ravel(array))}}};\n"
        for name, array in arrays.items()
    ]
    (folder / "constants.h").write_text("".join(lines))
    pointers = ", ".join(["void *"] * (len(work.inputs) + len(work.expected) + 1))
    (folder / f"{work.name}.h").write_text(
        f"#define {work.name.upper()}_WORKSPACE_BYTES {_WORKSPACE_BYTES}\nint32_t {work.name}_run({pointers});\n"
    )
    if work.name == "ekf":
        from benchmarks.peers.casadi_ekf import generated_c

        (folder / "generated.c").write_text(generated_c(work.namespace))


def _compilers() -> dict[str, list[str]]:
    """clang borrows the headers of the C library that both are linked with."""
    search_path = run_tool(*_GCC, "-E", "-v", "-xc", "/dev/null").partition("<...> search starts here:")[2]
    return {
        "gcc": _GCC,
        "clang": [
            *_CLANG,
            "-g0",
            "-fno-unwind-tables",
            "-fbuiltin",
            "-fomit-frame-pointer",
            "-isystem",
            search_path.split()[0],
        ],
    }


def peer_figures(work: Work) -> dict[str, Any]:
    cmsis, builds = _cmsis_dsp(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder, code = Path(scratch), Path(scratch, "peer.o")
        _write_sources(work, folder)
        includes = [f"-I{path}" for path in (folder, cmsis / "Include", cmsis / "PrivateInclude", cmsis / "Source")]
        common = [*includes, "-D__GNUC_PYTHON__", "-fno-math-errno", "-ffunction-sections", "-fdata-sections"]
        seen = set()
        for (name, compiler), *choices in itertools.product(_compilers().items(), _LEVELS, _UNROLLING, _FUSING):
            flags = " ".join(choices).split()
            run_tool(*compiler, *common, *flags, "-c", Path(__file__).with_name(f"{work.name}.c"), "-o", code)
            if code.read_bytes() not in seen:
                seen.add(code.read_bytes())
                run_tool("arm-none-eabi-ar", "rcs", folder / f"lib{work.name}.a", code)
                found = work.measured(folder, MAIN_TARGET)
                builds.append({"cost": found.cost, "flash": found.flash, "build": " ".join([name, *flags])})
    return min(builds, key=lambda build: build["cost"])
