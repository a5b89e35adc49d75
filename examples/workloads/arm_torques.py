"""The joint torques of a 6-axis arm, by the recursive Newton-Euler algorithm."""

import jax.numpy as jnp
import numpy as np

AXES = np.eye(3, dtype=np.float32)[[2, 1, 1, 0, 1, 0]]
OFFSETS = np.float32([[0, 0, 0.3], [0.05, 0, 0.1], [0, 0, 0.4], [0.1, 0, 0.04], [0.3, 0, 0], [0.08, 0, 0]])
CENTRES = np.float32([[0, 0.01, 0.05], [0, 0.02, 0.2], [0.05, 0, 0.02], [0.15, 0, 0], [0.03, 0, 0], [0.02, 0, 0.01]])
MASSES = np.float32([5, 4, 2.5, 1.5, 0.8, 0.3])
INERTIAS = MASSES[:, None] * np.float32([0.012, 0.01, 0.004])


def rotation(axis, angle):
    cross = np.cross(np.eye(3, dtype=np.float32), axis)
    along = np.outer(axis, axis)
    return along + jnp.cos(angle) * (np.eye(3, dtype=np.float32) - along) + jnp.sin(angle) * cross


def step(angles, rates, accelerations):
    spin, spin_rate, linear, links = jnp.zeros(3), jnp.zeros(3), jnp.array([0, 0, 9.81]), []
    for i, (axis, offset, centre) in enumerate(zip(AXES, OFFSETS, CENTRES)):
        turn = rotation(axis, angles[i])
        linear = turn.T @ (linear + jnp.cross(spin_rate, offset) + jnp.cross(spin, jnp.cross(spin, offset)))
        spin_rate = turn.T @ spin_rate + jnp.cross(turn.T @ spin, axis * rates[i]) + axis * accelerations[i]
        spin = turn.T @ spin + axis * rates[i]
        force = MASSES[i] * (linear + jnp.cross(spin_rate, centre) + jnp.cross(spin, jnp.cross(spin, centre)))
        moment = INERTIAS[i] * spin_rate + jnp.cross(spin, INERTIAS[i] * spin) + jnp.cross(centre, force)
        links.append((turn, force, moment))
    outer_force, outer_moment, torques = jnp.zeros(3), jnp.zeros(3), []
    for (turn, force, moment), axis, offset in list(zip(links, AXES, OFFSETS))[::-1]:
        torques.append(axis @ (moment + outer_moment))
        outer_force = turn @ (force + outer_force)
        outer_moment = turn @ (moment + outer_moment) + jnp.cross(offset, outer_force)
    return jnp.stack(torques[::-1])


def example_inputs():
    return tuple(np.random.default_rng(0).standard_normal((3, 6), np.float32))
