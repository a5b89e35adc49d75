"""Programs with state, and long runs of inputs for them."""

import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation


def imu(steps, period, seed):
    """A body that sways about all three axes: the readings of a noisy gyroscope with a bias, and an accelerometer."""
    generator, time = np.random.default_rng(seed), np.arange(steps)[:, None] * period
    rates = 0.8 * np.sin(time * generator.uniform(0.5, 3, 3) + generator.uniform(0, 6, 3))
    attitude, gravity = Rotation.identity(), []
    for turn in Rotation.from_rotvec(rates * period):
        attitude = attitude * turn
        gravity.append(attitude.apply([0, 0, 9.81], inverse=True))
    gyro = rates + [0.01, -0.02, 0.005] + generator.normal(0, 0.01, (steps, 3))
    return np.float32(gyro), np.float32(gravity + generator.normal(0, 0.2, (steps, 3)))


def multiply(a, b):
    return jnp.concatenate([(a[0] * b[0] - a[1:] @ b[1:])[None], a[0] * b[1:] + b[0] * a[1:] + jnp.cross(a[1:], b[1:])])


def mahony(q, integral, gyro, accel):
    w, x, y, z = q
    down = jnp.stack([2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z])
    error = jnp.cross(accel / jnp.linalg.norm(accel), down)
    integral = integral + 0.1 * 0.005 * error
    q = q + 0.5 * 0.005 * multiply(q, jnp.concatenate([jnp.zeros(1), gyro + 2 * error + integral]))
    return q / jnp.linalg.norm(q), integral


def complementary(angles, gyro, accel):
    measured = jnp.stack([jnp.arctan2(accel[1], accel[2]), jnp.arctan2(-accel[0], jnp.hypot(accel[1], accel[2]))])
    return 0.995 * (angles + gyro[:2] * 0.005) + 0.005 * measured


TRANSITION = np.float32([[1, 0.01, 0], [0, 1, -0.01], [0, 0, 1]])


def altimeter(x, covariance, acceleration, height):
    """A Kalman filter for a height of hundreds of metres, a speed, and an accelerometer's bias of hundredths."""
    x = TRANSITION @ x + jnp.array([0, 0.01, 0]) * acceleration
    covariance = TRANSITION @ covariance @ TRANSITION.T + np.diag(np.float32([1e-5, 1e-5, 1e-9]))
    gain = covariance[:, 0] / (covariance[0, 0] + 0.25)
    return x + gain * (height - x[0]), covariance - jnp.outer(gain, covariance[0])


def flight(steps, seed):
    generator, time = np.random.default_rng(seed), np.arange(steps) * 0.01
    rate = generator.uniform(0.2, 0.3)
    height, acceleration = 300 + 20 * np.sin(rate * time), -20 * rate**2 * np.sin(rate * time)
    return np.float32(acceleration + generator.normal(0.03, 0.1, steps)), np.float32(generator.normal(height, 0.5))
