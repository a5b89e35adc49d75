"""Quantum programs: QNodes as calls to a QPU, the drivers that answer them, and the loop of error correction."""

import importlib
from typing import Any

# Loaded on first use: classical programs pay for none of this, and Stim is optional.
_PUBLIC = {
    "Simulator": "drivers.firmware",
    "Recorder": "drivers.firmware",
    "Fifo": "drivers.firmware",
    "Hardware": "drivers.firmware",
    "StimQpu": "drivers.stim_player",
    "PennyLaneQpu": "drivers.pennylane_player",
    "get_calibration": "calibration",
    "set_calibration": "calibration",
    "WindowDecoder": "decoder",
    "run_loop": "loop",
    "LoopReport": "loop",
}
_FOR_THE_COMPILER = {
    "capturing": "session",
    "Usage": "session",
    "choose_driver": "drivers.choice",
    "Driver": "drivers.base",
    "dispatchers_ir": "dispatchers",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    module = _PUBLIC.get(name) or _FOR_THE_COMPILER.get(name)
    if module is None:
        raise AttributeError(f"module 'barejax.quantum' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
