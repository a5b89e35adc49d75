"""Compile time and memory as programs grow, and whether a second process gives the same bytes."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

import barejax
from benchmarks.works import MAIN_TARGET, ROOT, processor_seconds

Case = tuple[Callable[..., Any], Any]


def _network(layers: int, width: int) -> Case:
    generator = np.random.default_rng(0)
    weights = [generator.standard_normal((width, width), np.float32) for _ in range(layers)]

    def network(x: Any) -> Any:
        for matrix in weights:
            x = jnp.tanh(x @ matrix)
        return x

    return network, np.zeros(width, np.float32)


def _scan(steps: int) -> Case:
    def settle(x: Any) -> Any:
        return lax.scan(lambda carry, _: (jnp.sin(carry) + x, None), x, length=steps)[0]

    return settle, np.zeros(16, np.float32)


def _leaves(count: int) -> Case:
    """A step of gradient descent on a tree of parameters."""

    def descend(tree: Any) -> Any:
        return [x - 0.1 * g for x, g in zip(*tree)]

    return descend, [[np.zeros(4 + i % 29, np.float32) for i in range(count // 2)]] * 2


def _integrator(steps: int) -> Case:
    """Straight-line code that grows with the steps."""

    def integrate(x: Any) -> Any:
        for _ in range(steps):
            x = x + 0.01 * jnp.concatenate([x[3:], jnp.cross(x[:3], x[3:]) - x[:3]])
        return x

    return integrate, np.zeros(6, np.float32)


CASES: dict[str, Callable[[], Case]] = {
    "10 layers of 64 x 64": lambda: _network(10, 64),
    "100 layers of 64 x 64": lambda: _network(100, 64),
    "4 layers, 50,176 weights": lambda: _network(4, 112),
    "4 layers, 501,264 weights": lambda: _network(4, 354),
    "100 arrays as arguments": lambda: _leaves(100),
    "1,000 arrays as arguments": lambda: _leaves(1000),
    "30 unrolled steps": lambda: _integrator(30),
    "300 unrolled steps": lambda: _integrator(300),
    "scan of 10 steps": lambda: _scan(10),
    "scan of 1,000,000 steps": lambda: _scan(1_000_000),
}


def _peak_mib() -> int:
    """Of this process. getrusage would give its parent's, if that were larger."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def _compile_here(name: str) -> dict[str, Any]:
    function, example = CASES[name]()
    barejax.compile(jnp.negative, np.zeros(4, np.float32), target=MAIN_TARGET)  # pays for the imports
    started = processor_seconds()
    files = barejax.compile(function, example, target=MAIN_TARGET).library.files
    seconds = processor_seconds() - started
    digest = hashlib.sha256(b"".join(files[file] for file in sorted(files))).hexdigest()
    return {"seconds": round(seconds, 1), "peak_mib": _peak_mib(), "digest": digest}


def scaling_figures(name: str) -> dict[str, Any]:
    """Compile the case in two fresh processes, whose hash tables are ordered differently."""
    runs = []
    for seed in "12":
        command, environment = [sys.executable, "-m", __name__, name], os.environ | {"PYTHONHASHSEED": seed}
        runs.append(json.loads(subprocess.check_output(command, cwd=ROOT, env=environment, timeout=900)))
    if runs[0].pop("digest") != runs[1].pop("digest"):
        raise RuntimeError(f"two builds of '{name}' gave different bytes")
    return min(runs, key=lambda run: run["seconds"])


if __name__ == "__main__":
    print(json.dumps(_compile_here(sys.argv[1])))
