"""Build each workload with its peer, behind the C interface that barejax has, and keep the fastest build."""

import hashlib
import inspect
import itertools
import json
import sys
import tarfile
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from barejax.deploy.library.timing.cycles import block_cycles
from benchmarks.measure import MACHINES, cortex_m4_cycles, run_tool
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

_CASADI = "CasADi"
PEERS = {
    "fir": "CMSIS-DSP `arm_fir_f32`",
    "biquad": "CMSIS-DSP `arm_biquad_cascade_df2T_f32`",
    "rfft": "CMSIS-DSP `arm_rfft_fast_f32`",
    "matmul": "CMSIS-DSP `arm_mat_mult_f32`",
    "fir_q15": "plain C with SMLAD",
    "biquad_q31": "plain C with 64-bit sums",
    "eskf15": "plain C that skips the zero blocks",
    **dict.fromkeys(("arm_ik", "allocation"), "plain C with an unrolled Cholesky solve"),
    **dict.fromkeys(("policy", "madgwick", "mpc", "tinympc"), "plain C"),
    **dict.fromkeys(("ekf", "radar_ekf", "tracker12", "quad_rk4", "cartpole_rk4", "arm_torques"), _CASADI),
}

_C_TYPES = {"int16": "int16_t", "int32": "int32_t"}
_CONSTANTS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "fir": lambda module: {"REVERSED_TAPS": module["TAPS"][::-1]},
    "biquad": lambda module: {"SECTIONS": module["SECTIONS"][:, [0, 1, 2, 4, 5]] * [1, 1, 1, -1, -1]},
    "policy": lambda module: {
        f"{kind}{number}": array.T
        for number, layer in enumerate(module["LAYERS"])
        for kind, array in zip(("WEIGHTS", "BIAS"), layer)
    },
    "mpc": lambda module: {name: module[name] for name in ("INVERSE", "LINEAR", "RHO", "LIMIT")},
    "allocation": lambda module: {"RHO": module["RHO"]},
    "fir_q15": lambda module: {"REVERSED_TAPS": module["TAPS"][::-1]},
    "biquad_q31": lambda module: {"SECTIONS[2][5]": module["SECTIONS"]},
    "tinympc": lambda module: {
        name + "".join(f"[{n}]" for n in module[name].shape): module[name]
        for name in ("A", "B", "Q", "P_INF", "K_INF", "QUU_INV", "AM_BK_T")
    },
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


def _definition(name: str, array: np.ndarray) -> str:
    """`name` has its dimensions, unless the array is to be flat."""
    c_type = _C_TYPES.get(array.dtype.name, "float")
    numbers = ", ".join(f"{float(x).hex()}f" if c_type == "float" else str(x) for x in array.flat)
    return f"static const {c_type} {name}{'' if '[' in name else '[]'} __attribute__((aligned(4))) = {{{numbers}}};\n"


def _sources(work: Work) -> dict[str, str]:
    arrays = _CONSTANTS[work.name](work.namespace) if work.name in _CONSTANTS else {}
    pointers = ", ".join(["void *"] * (len(work.inputs) + len(work.expected) + 1))
    if PEERS[work.name] == _CASADI:
        from benchmarks.peers.casadi_models import generated_c

        code = generated_c(work.name, work.namespace)
    else:
        code = Path(__file__).with_name(f"{work.name}.c").read_text()
    return {
        "constants.h": "".join(_definition(name, np.asarray(array)) for name, array in arrays.items()),
        f"{work.name}.h": f"#define {work.name.upper()}_WORKSPACE_BYTES {_WORKSPACE_BYTES}\n"
        f"int32_t {work.name}_run({pointers});\n",
        "peer.c": code,
    }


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
    """The builds take minutes, so their result is kept until a source, an input, a flag or the measuring changes."""
    sources = _sources(work)
    facts = [sources, _compilers(), _LEVELS, _UNROLLING, _FUSING, run_tool(*_GCC, "--version"), version("ziglang")]
    facts += [[x.tobytes() for x in work.inputs], inspect.getsource(cortex_m4_cycles), inspect.getsource(block_cycles)]
    kept = _DOWNLOADS / f"{work.name}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.json"
    if not kept.exists():
        figures = _fastest_build(work, sources)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(figures))
    return json.loads(kept.read_text())


def _fastest_build(work: Work, sources: dict[str, str]) -> dict[str, Any]:
    builds, unrolling = [], _UNROLLING[:1] if PEERS[work.name] == _CASADI else _UNROLLING  # its code has no loops
    with tempfile.TemporaryDirectory() as scratch:
        folder, code = Path(scratch), Path(scratch, "peer.o")
        for name, text in sources.items():
            (folder / name).write_text(text)
        parts = ("Include", "PrivateInclude", "Source") if "CMSIS" in PEERS[work.name] else ()
        includes = [f"-I{path}" for path in (folder, *(_cmsis_dsp() / part for part in parts))]
        common = [*includes, "-D__GNUC_PYTHON__", "-fno-math-errno", "-ffunction-sections", "-fdata-sections"]
        seen = set()
        for (name, compiler), *choices in itertools.product(_compilers().items(), _LEVELS, unrolling, _FUSING):
            flags = " ".join(choices).split()
            run_tool(*compiler, *common, *flags, "-c", folder / "peer.c", "-o", code)
            if code.read_bytes() not in seen:
                seen.add(code.read_bytes())
                run_tool("arm-none-eabi-ar", "rcs", folder / f"lib{work.name}.a", code)
                found = work.measured(folder, MAIN_TARGET)
                builds.append({"cost": found.cost, "flash": found.flash, "build": " ".join([name, *flags])})
    return min(builds, key=lambda build: build["cost"])
