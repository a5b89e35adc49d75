"""The filter of examples/workloads/ekf.py in CasADi's scalar expressions, and the C that CasADi makes of it."""

from typing import Any

import casadi as ca


def _propagate(state: ca.SX, gyro: ca.SX, period: float) -> ca.SX:
    w, x, y, z = ca.vertsplit(state[:4])
    p, q, r = ca.vertsplit((gyro - state[4:]) * (period / 2))
    rotated = w - x * p - y * q - z * r, x + w * p + y * r - z * q, y + w * q - x * r + z * p, z + w * r + x * q - y * p
    return ca.vertcat(*rotated, state[4:])


def _gravity(state: ca.SX) -> ca.SX:
    w, x, y, z = ca.vertsplit(state[:4])
    return ca.vertcat(2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z)


def generated_c(constants: dict[str, Any]) -> str:
    old, transposed, gyro, accel = ca.SX.sym("x", 7), ca.SX.sym("p", 7, 7), ca.SX.sym("g", 3), ca.SX.sym("a", 3)
    state = _propagate(old, gyro, constants["DT"])
    transition = ca.jacobian(state, old)
    covariance = transition @ transposed.T @ transition.T + ca.sparsify(ca.DM(constants["PROCESS_NOISE"]))
    observation = ca.substitute(ca.jacobian(_gravity(old), old), old, state)
    cross = covariance @ observation.T
    gain = ca.solve(observation @ cross + ca.sparsify(ca.DM(constants["SENSOR_NOISE"])), cross.T).T
    state = state + gain @ (accel / ca.norm_2(accel) - _gravity(state))
    state = ca.vertcat(state[:4] / ca.norm_2(state[:4]), state[4:])
    results = [state, ca.densify(covariance - gain @ cross.T).T]  # CasADi's matrices are column-major
    generator = ca.CodeGenerator("generated.c", {"casadi_real": "float"})
    generator.add(ca.Function("step", [old, transposed, gyro, accel], results, {"cse": True}))
    return generator.dump()
