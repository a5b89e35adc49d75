"""An extended Kalman filter that tracks a turning vehicle from a radar's range, bearing and range rate."""

import jax
import jax.numpy as jnp
import numpy as np

DT = 0.05
PROCESS_NOISE = np.diag([1e-4, 1e-4, 1e-2, 1e-4, 1e-3]).astype(np.float32)
SENSOR_NOISE = np.diag([0.09, 0.0009, 0.09]).astype(np.float32)


def move(state):
    _, _, speed, heading, turn_rate = state
    return state + DT * jnp.array([speed * jnp.cos(heading), speed * jnp.sin(heading), 0, turn_rate, 0])


def sense(state):
    x, y, speed, heading, _ = state
    distance = jnp.sqrt(x * x + y * y)
    return jnp.array([distance, jnp.arctan2(y, x), speed * (x * jnp.cos(heading) + y * jnp.sin(heading)) / distance])


def step(state, covariance, measured):
    f, state = jax.jacfwd(move)(state), move(state)
    covariance = f @ covariance @ f.T + PROCESS_NOISE
    h = jax.jacfwd(sense)(state)
    gain = covariance @ h.T @ jnp.linalg.inv(h @ covariance @ h.T + SENSOR_NOISE)
    keep = jnp.eye(5) - gain @ h
    return state + gain @ (measured - sense(state)), keep @ covariance @ keep.T + gain @ SENSOR_NOISE @ gain.T


def example_inputs():
    root = np.random.default_rng(0).normal(size=(5, 5)) * 0.3
    covariance = (root @ root.T + 0.1 * np.eye(5)).astype(np.float32)
    return np.float32([12, 5, 3, 0.9, 0.1]), covariance, np.float32([13.3, 0.41, 2.5])
