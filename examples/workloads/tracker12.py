"""A linear Kalman filter with position, velocity and acceleration on each of four axes, and a time step that varies."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve

JERK_NOISE, SENSOR_NOISE = 0.5, 0.04
OBSERVATION = np.kron(np.eye(4), [1, 0, 0]).astype(np.float32)


def step(state, covariance, dt, positions):
    f = jnp.kron(jnp.eye(4), jnp.array([[1, dt, dt * dt / 2], [0, 1, dt], [0, 0, 1]]))
    push = jnp.array([dt * dt / 2, dt, 1])
    state = f @ state
    covariance = f @ covariance @ f.T + jnp.kron(jnp.eye(4), JERK_NOISE * jnp.outer(push, push))
    seen = OBSERVATION @ covariance
    gain = cho_solve(cho_factor(seen @ OBSERVATION.T + SENSOR_NOISE * jnp.eye(4)), seen).T
    return state + gain @ (positions - OBSERVATION @ state), covariance - gain @ seen


def example_inputs():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(12, 12)) * 0.2
    covariance = (root @ root.T + 0.1 * np.eye(12)).astype(np.float32)
    return rng.standard_normal(12, np.float32), covariance, np.float32(0.02), rng.standard_normal(4, np.float32)
