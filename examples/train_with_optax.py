"""Train a small network on the device with Optax. In C, the weights and Adam's moments are updated in place."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import barejax

STEPS = 500
optimizer = optax.adam(3e-2)


def loss(weights, points, labels):
    hidden = jnp.tanh(points @ weights["w1"] + weights["b1"])
    logits = hidden @ weights["w2"] + weights["b2"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def step(weights, moments, points, labels):
    value, gradients = jax.value_and_grad(loss)(weights, points, labels)
    updates, moments = optimizer.update(gradients, moments)
    return optax.apply_updates(weights, updates), moments, value


def batches():
    """Points in the plane, labelled by their ring."""
    points = np.random.default_rng(1).uniform(-1.5, 1.5, (STEPS, 16, 2)).astype(np.float32)
    return points, np.digitize(np.linalg.norm(points, axis=-1), [0.8, 1.3]).astype(np.int32)


def example_inputs():
    rng = np.random.default_rng(0)
    shapes = {"w1": (2, 16), "b1": (16,), "w2": (16, 3), "b2": (3,)}
    weights = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    return weights, optimizer.init(weights), *(column[0] for column in batches())


def train(step_function):
    weights, moments, *_ = example_inputs()
    losses = []
    for points, labels in zip(*batches()):
        weights, moments, value = step_function(weights, moments, points, labels)
        losses.append(float(value))
    return np.array(losses)


if __name__ == "__main__":
    program = barejax.compile(step, *example_inputs(), target="cortex-m4f", name="train", state=(0, 1))
    device, host = train(program), train(jax.jit(step))
    print(program.report)
    for index in (*range(0, STEPS, 100), STEPS - 1):
        print(f"step {index:3}: loss {device[index]:.6f} on the device, {host[index]:.6f} on the host")
