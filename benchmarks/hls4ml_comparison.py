"""jet_tagger at 16 bits: the error of barejax's C simulation against float, beside that of hls4ml's.

    python benchmarks/hls4ml_comparison.py

It needs g++ and the hls4ml package, but neither Keras nor Vitis.
"""

import contextlib
import io
import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

import barejax

WORKLOAD = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "workloads" / "jet_tagger.py"))
SAMPLES = 1000


def with_barejax(inputs: np.ndarray) -> np.ndarray:
    calibration = [(x,) for x in np.random.default_rng(1).standard_normal((SAMPLES, 16), np.float32)]
    program = barejax.compile(
        WORKLOAD["step"],
        inputs[0],
        board="zcu216",
        name="jet_tagger",
        fixed_point=16,
        calibration=calibration,
        hls=barejax.HlsOptions(reuse=1),
    )
    return np.stack([program(x) for x in inputs])


def write_keras_model(folder: Path) -> dict[str, str]:
    """The same network, as the two files in which Keras 2 saves one."""
    import h5py  # comes with hls4ml

    layers: list[dict[str, Any]] = [
        {
            "class_name": "InputLayer",
            "config": {"name": "features", "dtype": "float32", "batch_input_shape": [None, 16]},
        }
    ]
    with h5py.File(folder / "weights.h5", "w") as file:
        for index, (weights, bias) in enumerate(WORKLOAD["LAYERS"], 1):
            name, activation = f"dense{index}", "softmax" if index == len(WORKLOAD["LAYERS"]) else "relu"
            layers.append({"class_name": "Dense", "config": {"name": name, "activation": activation}})
            file[f"{name}/kernel"], file[f"{name}/bias"] = weights, bias
    (folder / "model.json").write_text(json.dumps({"class_name": "Sequential", "config": {"layers": layers}}))
    return {"KerasJson": str(folder / "model.json"), "KerasH5": str(folder / "weights.h5")}


def with_hls4ml(inputs: np.ndarray) -> np.ndarray:
    import hls4ml

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        config = hls4ml.utils.config.create_config(output_dir=f"{folder}/project", backend="Vitis")
        # What config_from_keras_model(granularity="model") gives.
        config["HLSConfig"] = {"Model": {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1, "Strategy": "Latency"}}
        model = hls4ml.converters.keras_v2_to_hls(config | write_keras_model(Path(folder)))
        model.compile()
        return model.predict(inputs)


def main() -> None:
    inputs = np.random.default_rng(0).standard_normal((SAMPLES, 16), np.float32)
    expected = np.asarray(jax.jit(jax.vmap(WORKLOAD["step"]))(inputs))
    print(f"{'jet_tagger against float':48}{'largest':>9}{'RMS':>9}  same class")
    for label, run in (
        ("barejax, fixed_point=16", with_barejax),
        ('hls4ml, granularity="model", ap_fixed<16,6>', with_hls4ml),
    ):
        try:
            got = run(inputs)
        except ModuleNotFoundError as error:
            print(f"{label:48}not run: pip install {error.name}")
            continue
        error, agreement = np.abs(got - expected), (got.argmax(1) == expected.argmax(1)).mean()
        print(f"{label:48}{error.max():9.2g}{np.sqrt(np.square(error).mean()):9.2g}{agreement:12.1%}")


if __name__ == "__main__":
    main()
