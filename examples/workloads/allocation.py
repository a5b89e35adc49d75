"""Control allocation for a hexacopter: the bounded thrusts nearest to a wanted wrench, by 15 rounds of ADMM."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve

RHO, ROUNDS = 0.5, 15


def step(effectiveness, wrench):
    factor = cho_factor(effectiveness.T @ effectiveness + RHO * jnp.eye(6))
    pull = effectiveness.T @ wrench

    def iterate(_, carry):
        thrusts, dual = carry
        free = cho_solve(factor, pull + RHO * (thrusts - dual)) + dual
        thrusts = jnp.clip(free, 0, 1)
        return thrusts, free - thrusts

    return lax.fori_loop(0, ROUNDS, iterate, (jnp.zeros(6), jnp.zeros(6)))[0]


def example_inputs():
    angles = np.arange(6) * np.pi / 3
    effectiveness = np.float32([np.ones(6), np.sin(angles), np.cos(angles), 0.3 * (-1) ** np.arange(6)])
    return effectiveness, np.float32([4.2, 0.9, -0.6, 0.2])
