"""Some of examples/workloads/ in CasADi's scalar expressions, and the C that CasADi makes of them."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np

Model = tuple[list[ca.SX], list[ca.SX]]  # arguments and results

_WRAPPER = """#include <math.h>
#include <stdint.h>

/* CasADi calls the double functions whatever its real type is. */
#define sqrt sqrtf
#define sin sinf
#define cos cosf
#define atan2 atan2f
{generated}
int32_t {name}_run({parameters}, void *workspace)
{{
    const float *arguments[] = {{{arguments}}};
    float *results[] = {{{results}}};
    return step(arguments, results, 0, workspace, 0);
}}
"""


def _symbols(*shapes: int | tuple[int, int]) -> list[ca.SX]:
    return [ca.SX.sym(f"x{i}", *np.atleast_1d(shape).tolist()) for i, shape in enumerate(shapes)]


def _sparse(array: np.ndarray) -> ca.SX:
    return ca.SX(ca.sparsify(ca.DM(array.astype(float))))


def _linearized(function: Callable[[ca.SX], ca.SX], at: ca.SX) -> tuple[ca.SX, ca.SX]:
    x = ca.SX.sym("at", at.shape[0])
    return tuple(ca.substitute([function(x), ca.jacobian(function(x), x)], [x], [at]))


def _rk4(slope: Callable[[ca.SX], ca.SX], x: ca.SX, period: float) -> ca.SX:
    k1 = slope(x)
    k2 = slope(x + period / 2 * k1)
    k3 = slope(x + period / 2 * k2)
    return x + period / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + period * k3))


def _ekf(given: SimpleNamespace) -> Model:
    old, transposed, gyro, accel = arguments = _symbols(7, (7, 7), 3, 3)

    def propagate(state: ca.SX) -> ca.SX:
        (w, x, y, z), (p, q, r) = ca.vertsplit(state[:4]), ca.vertsplit((gyro - state[4:]) * (given.DT / 2))
        first = w - x * p - y * q - z * r, x + w * p + y * r - z * q
        return ca.vertcat(*first, y + w * q - x * r + z * p, z + w * r + x * q - y * p, state[4:])

    def gravity(state: ca.SX) -> ca.SX:
        w, x, y, z = ca.vertsplit(state[:4])
        return ca.vertcat(2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z)

    state, transition = _linearized(propagate, old)
    covariance = transition @ transposed.T @ transition.T + _sparse(given.PROCESS_NOISE)
    expected, observation = _linearized(gravity, state)
    cross = covariance @ observation.T
    gain = ca.solve(observation @ cross + _sparse(given.SENSOR_NOISE), cross.T).T
    state = state + gain @ (accel / ca.norm_2(accel) - expected)
    return arguments, [ca.vertcat(state[:4] / ca.norm_2(state[:4]), state[4:]), covariance - gain @ cross.T]


def _radar_ekf(given: SimpleNamespace) -> Model:
    old, transposed, measured = arguments = _symbols(5, (5, 5), 3)

    def move(x: ca.SX) -> ca.SX:
        return x + given.DT * ca.vertcat(x[2] * ca.cos(x[3]), x[2] * ca.sin(x[3]), 0, x[4], 0)

    def sense(x: ca.SX) -> ca.SX:
        distance = ca.norm_2(x[:2])
        return ca.vertcat(distance, ca.atan2(x[1], x[0]), x[2] * (x[0] * ca.cos(x[3]) + x[1] * ca.sin(x[3])) / distance)

    (state, f), noise = _linearized(move, old), _sparse(given.SENSOR_NOISE)
    covariance = f @ transposed.T @ f.T + _sparse(given.PROCESS_NOISE)
    expected, h = _linearized(sense, state)
    gain = covariance @ h.T @ ca.inv(h @ covariance @ h.T + noise)
    keep = ca.SX.eye(5) - gain @ h
    return arguments, [state + gain @ (measured - expected), keep @ covariance @ keep.T + gain @ noise @ gain.T]


def _tracker12(given: SimpleNamespace) -> Model:
    old, transposed, dt, positions = arguments = _symbols(12, (12, 12), 1, 4)
    f = ca.kron(ca.SX.eye(4), ca.sparsify(ca.blockcat([[1, dt, dt * dt / 2], [0, 1, dt], [0, 0, 1]])))
    push, h, state = ca.vertcat(dt * dt / 2, dt, 1), _sparse(given.OBSERVATION), f @ old
    covariance = f @ transposed.T @ f.T + ca.kron(ca.SX.eye(4), given.JERK_NOISE * (push @ push.T))
    seen = h @ covariance
    innovation = seen @ h.T + given.SENSOR_NOISE * ca.SX.eye(4)
    gain = ca.ldl_solve(seen, *ca.ldl((innovation + innovation.T) / 2)).T
    return arguments, [state + gain @ (positions - h @ state), covariance - gain @ seen]


def _quad_rk4(given: SimpleNamespace) -> Model:
    old, u = arguments = _symbols(13, 4)
    inertia = ca.DM(given.INERTIA.astype(float))

    def slope(x: ca.SX) -> ca.SX:
        (w, i, j, k), (p, q, r), rate = ca.vertsplit(x[3:7]), ca.vertsplit(x[10:]), x[10:]
        up = ca.vertcat(2 * (i * k + w * j), 2 * (j * k - w * i), 1 - 2 * (i * i + j * j))
        turn = ca.vertcat(-i * p - j * q - k * r, w * p + j * r - k * q, w * q - i * r + k * p, w * r + i * q - j * p)
        torque = _sparse(given.MIXER) @ u - ca.cross(rate, inertia * rate)
        return ca.vertcat(x[7:10], 0.5 * turn, up * ca.sum1(u) / given.MASS - ca.DM([0, 0, 9.81]), torque / inertia)

    new = _rk4(slope, old, given.DT)
    return arguments, [new, ca.jacobian(new, old), ca.jacobian(new, u)]


def _cartpole_rk4(given: SimpleNamespace) -> Model:
    old, force = arguments = _symbols(4, 1)
    moment = given.POLE * given.LENGTH

    def slope(x: ca.SX) -> ca.SX:
        sine, cosine = ca.sin(x[1]), ca.cos(x[1])
        mass = ca.blockcat([[given.CART + given.POLE, moment * cosine], [moment * cosine, moment * given.LENGTH]])
        load = ca.vertcat(force + moment * x[3] ** 2 * sine, -moment * given.GRAVITY * sine)
        return ca.vertcat(x[2:], ca.solve(mass, load))

    new = _rk4(slope, _rk4(slope, old, given.DT), given.DT)
    return arguments, [new, ca.jacobian(new, old), ca.jacobian(new, force)]


def _arm_torques(given: SimpleNamespace) -> Model:
    angles, rates, accelerations = arguments = _symbols(6, 6, 6)
    spin, spin_rate, linear, links, cross = ca.SX.zeros(3), ca.SX.zeros(3), ca.SX([0, 0, 9.81]), [], ca.cross
    for i, row in enumerate(zip(given.AXES, given.OFFSETS, given.CENTRES, given.INERTIAS)):
        axis, offset, centre, inertia = (ca.SX(x.tolist()) for x in row)
        along = axis @ axis.T
        turn = along + ca.cos(angles[i]) * (ca.SX.eye(3) - along) + ca.sin(angles[i]) * ca.skew(axis)
        linear = turn.T @ (linear + cross(spin_rate, offset) + cross(spin, cross(spin, offset)))
        spin_rate = turn.T @ spin_rate + cross(turn.T @ spin, axis * rates[i]) + axis * accelerations[i]
        spin = turn.T @ spin + axis * rates[i]
        force = float(given.MASSES[i]) * (linear + cross(spin_rate, centre) + cross(spin, cross(spin, centre)))
        links.append(
            (turn, force, inertia * spin_rate + cross(spin, inertia * spin) + cross(centre, force), axis, offset)
        )
    outer_force, outer_moment, torques = ca.SX.zeros(3), ca.SX.zeros(3), []
    for turn, force, moment, axis, offset in reversed(links):
        torques.append(ca.dot(axis, moment + outer_moment))
        outer_force = turn @ (force + outer_force)
        outer_moment = turn @ (moment + outer_moment) + cross(offset, outer_force)
    return arguments, [ca.vertcat(*reversed(torques))]


_MODELS = {f.__name__[1:]: f for f in (_ekf, _radar_ekf, _tracker12, _quad_rk4, _cartpole_rk4, _arm_torques)}


def generated_c(name: str, constants: dict[str, Any]) -> str:
    """CasADi's matrices are column-major, so each is passed as its transpose."""
    arguments, results = _MODELS[name](SimpleNamespace(**constants))
    generator = ca.CodeGenerator("generated.c", {"casadi_real": "float"})
    generator.add(ca.Function("step", arguments, [ca.densify(x).T for x in results], {"cse": True}))
    given, written = [f"x{i}" for i in range(len(arguments))], [f"y{i}" for i in range(len(results))]
    parameters = ", ".join([*(f"const float *{x}" for x in given), *(f"float *{y}" for y in written)])
    lists = {"arguments": ", ".join(given), "results": ", ".join(written)}
    return _WRAPPER.format(generated=generator.dump(), name=name, parameters=parameters, **lists)
