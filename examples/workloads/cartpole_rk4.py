"""Two RK4 steps of a cart with a pole, whose accelerations come from its mass matrix, and their Jacobians."""

import jax
import jax.numpy as jnp
import numpy as np

DT, CART, POLE, LENGTH, GRAVITY = 0.02, 1.0, 0.2, 0.5, 9.81


def dynamics(x, force):
    sine, cosine = jnp.sin(x[1]), jnp.cos(x[1])
    mass = jnp.array([[CART + POLE, POLE * LENGTH * cosine], [POLE * LENGTH * cosine, POLE * LENGTH**2]])
    load = jnp.array([force + POLE * LENGTH * x[3] ** 2 * sine, -POLE * GRAVITY * LENGTH * sine])
    return jnp.concatenate([x[2:], jnp.linalg.solve(mass, load)])


def integrate(x, force):
    for _ in range(2):
        k1 = dynamics(x, force)
        k2 = dynamics(x + DT / 2 * k1, force)
        k3 = dynamics(x + DT / 2 * k2, force)
        k4 = dynamics(x + DT * k3, force)
        x = x + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x


def step(x, force):
    return integrate(x, force), *jax.jacfwd(integrate, (0, 1))(x, force)


def example_inputs():
    return np.float32([0.1, 2.6, -0.4, 1.2]), np.float32(3)
