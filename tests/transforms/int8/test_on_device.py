"""Quantised networks in QEMU."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax import lax
from sklearn.datasets import load_digits

import barejax


def digits_network(params, images):
    x = images
    for weights, bias in params[:2]:
        x = jax.nn.relu(
            lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")) + bias
        )
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return x.reshape(len(x), -1) @ params[2][0] + params[2][1]


def train(images, labels, random):
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, 400))

    @jax.jit
    def update(params, state, images, labels):
        def loss(params):
            return -(jax.nn.log_softmax(digits_network(params, images)) * jax.nn.one_hot(labels, 10)).sum(1).mean()

        changes, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, changes), state

    params = [
        (random.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape).astype(np.float32), np.zeros(shape[-1], np.float32))
        for shape in ((3, 3, 1, 8), (3, 3, 8, 16), (64, 10))
    ]
    state = jax.jit(optimizer.init)(params)
    for batch in random.integers(len(images), size=(400, 32)):
        params, state = update(params, state, images[batch], labels[batch])
    return params


def test_a_quantised_digits_network_keeps_its_accuracy():
    random, digits = np.random.default_rng(0), load_digits()
    order = random.permutation(len(digits.target))
    images, labels = (digits.images[order, ..., None] / 16).astype(np.float32), digits.target[order]
    params = train(images[:1200], labels[:1200], random)
    quantized = barejax.quantize(lambda x: digits_network(params, x), [(images[i : i + 1],) for i in range(200)])
    program = barejax.compile(quantized, images[:1], target="cortex-m4f")

    images, labels = images[1200:], labels[1200:]
    logits = np.concatenate([program(image[None]) for image in images])
    in_float = np.mean(np.argmax(jax.jit(digits_network)(params, images), 1) == labels)
    in_qemu = np.mean(logits.argmax(1) == labels)
    print(f"{len(labels)} digits: {in_float:.2%} in float, {in_qemu:.2%} in QEMU\n{quantized.report}")
    assert in_float > 0.95 and in_qemu >= in_float - 0.01
    np.testing.assert_allclose(logits, quantized(images), rtol=1e-6)
    assert "lax.conv_general_dilated" in str(program.profile(images[:1]))
    # Float weights alone would take this much.
    assert program.report.flash_bytes < sum(weights.nbytes for weights, _ in params)


def test_the_tutorial_example(tmp_path):
    folder = Path(__file__).parents[3] / "examples" / "sounds"
    for script in ("train.py", "deploy.py"):
        run = subprocess.run(
            [sys.executable, folder / script], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert run.returncode == 0, run.stderr
    in_float, in_qemu = map(float, re.findall(r"(?:JAX|QEMU): ([\d.]+)%", run.stdout))
    assert in_float > 90 and in_qemu == pytest.approx(in_float, abs=2)
