"""Newton's method in plain Python, and the derivative of its answer, on a Cortex-M4."""

import jax
import jax.numpy as jnp
import numpy as np

import barejax


def solve(target):
    """The angles at which an arm of two unit links reaches `target`."""
    angles = jnp.array([0.3, 1.2], jnp.float32)
    error = jnp.ones(2, jnp.float32)
    steps = 0
    while abs(error[0]) + abs(error[1]) > 1e-6 and steps < 30:
        shoulder, forearm = angles[0], angles[0] + angles[1]
        x, y = jnp.cos(shoulder) + jnp.cos(forearm), jnp.sin(shoulder) + jnp.sin(forearm)
        error[0] = x - target[0]
        error[1] = y - target[1]
        determinant = jnp.sin(angles[1])
        if abs(determinant) < 1e-3:  # the arm is straight
            break
        step = jnp.array([jnp.cos(forearm), jnp.sin(forearm)]) @ error, -(x * error[0] + y * error[1])
        length = max(abs(step[0]), abs(step[1])) / abs(determinant)
        scale = 1 / determinant
        if length > 0.5:
            scale *= 0.5 / length
        for joint in range(2):
            angles[joint] -= scale * step[joint]
        steps += 1
    return angles


def example_inputs():
    return (np.float32([0.9, 1.1]),)


if __name__ == "__main__":
    import catalyst

    jax.config.update("jax_enable_x64", False)  # importing Catalyst turned it on
    (target,) = example_inputs()
    print("angles", barejax.compile(solve, target, target="cortex-m4f")(target))
    sensitivity = barejax.compile(catalyst.jacobian(solve), target, target="cortex-m4f", name="slope", tape_bytes=4096)
    print("d angles / d target", sensitivity(target), sensitivity.report, sep="\n")
