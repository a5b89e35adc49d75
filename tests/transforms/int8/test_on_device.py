"""Quantised networks in QEMU."""

import functools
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
from tests.transforms.int8 import sequence_models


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


@pytest.mark.sweep
@pytest.mark.parametrize("name", sequence_models.MODELS)
def test_a_sequence_model_keeps_its_accuracy_on_digits(name):
    model, (images, labels, unseen, answers) = sequence_models.MODELS[name], sequence_models.digits()
    function = functools.partial(model.apply, sequence_models.train(model, images, labels))
    plain = barejax.compile(function, images[:1], target="cortex-m4f")
    program = barejax.compile(function, images[:1], target="cortex-m4f", quantize="int8", calibration=images[:200])
    in_float = np.mean(jax.jit(function)(unseen).argmax(1) == answers)
    in_qemu = np.mean([program(image[None]).argmax() for image in unseen] == answers)
    cycles = [each.profile(images[:1]).cycles for each in (plain, program)]
    print(f"{name} | {in_float:.1%} | {in_qemu:.1%} | {cycles[0]:,} | {cycles[1]:,}")
    assert in_float > 0.9 and in_qemu >= in_float - 0.01 and cycles[0] > 1.8 * cycles[1]


@pytest.mark.sweep
def test_the_tutorial_example(tmp_path):
    folder = Path(__file__).parents[3] / "examples" / "sounds"
    for script in ("train.py", "deploy.py"):
        run = subprocess.run(
            [sys.executable, folder / script], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert run.returncode == 0, run.stderr
    in_float, in_qemu = map(float, re.findall(r"(?:JAX|QEMU): ([\d.]+)%", run.stdout))
    assert in_float > 90 and in_qemu == pytest.approx(in_float, abs=2)
