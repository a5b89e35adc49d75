"""Robotics and DSP code as it is usually written. `PROGRAMS` has each function with a maker of its arguments."""

import cmath
import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy import cos, sin
from numpy.linalg import inv, norm
from scipy import signal
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

PROGRAMS = {}
DT = 0.1
LANDMARKS = np.array([[10.0, 0.0], [10.0, 10.0], [0.0, 15.0], [-5.0, 20.0]])


def given(make):
    return lambda function: PROGRAMS.setdefault(function.__name__, (function, make))[0]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)[()]


def gauss_likelihood(x, sigma):
    return 1.0 / math.sqrt(2.0 * math.pi * sigma**2) * math.exp(-(x**2) / (2 * sigma**2))


def systematic_resample(weights, offset):
    n = len(weights)
    positions = (np.arange(n) + offset) / n
    cumulative = np.cumsum(weights)
    indexes = np.zeros(n, "i")
    i, j = 0, 0
    while i < n and j < n:
        if positions[i] < cumulative[j]:
            indexes[i] = j
            i += 1
        else:
            j += 1
    return indexes


@given(lambda r: (normal(r, 20, 3), np.full(20, 0.05, np.float32), normal(r, 20, 2), norm(LANDMARKS, axis=1), 0.37))
def particle_filter(particles, weights, noise, ranges, offset):
    particles[:, 2] += 0.1 * noise[:, 0]
    particles[:, 2] %= 2 * np.pi
    distance = DT + 0.05 * noise[:, 1]
    particles[:, 0] += cos(particles[:, 2]) * distance
    particles[:, 1] += sin(particles[:, 2]) * distance
    for k in range(len(particles)):
        for landmark, measured in zip(LANDMARKS, ranges):
            dx, dy = particles[k, :2] - landmark
            weights[k] *= gauss_likelihood(math.hypot(dx, dy) - measured, 1.5)
    weights += 1e-30
    weights /= weights.sum()
    if 1.0 / np.sum(np.square(weights)) < len(weights) / 1.5:
        indexes = systematic_resample(weights, offset)
        particles[:] = particles[indexes]
        weights.fill(1.0 / len(weights))
    return particles, weights, np.average(particles[:, :2], weights=weights, axis=0)


@dataclass
class Car:
    x: float
    y: float
    yaw: float
    v: float

    def distance_to(self, px, py):
        return math.hypot(self.x - px, self.y - py)


PATH_X = np.arange(0, 20, 0.5)
PATH_Y = [math.sin(x / 5.0) * x / 2.0 for x in PATH_X]


@given(lambda r: (Car(*map(float, normal(r, 4) + 2)),))
def pure_pursuit(car):
    dx = [car.x - px for px in PATH_X]
    dy = [car.y - py for py in PATH_Y]
    index = np.argmin(np.hypot(dx, dy))
    lookahead = 0.1 * car.v + 2.0
    while lookahead > car.distance_to(PATH_X[index], PATH_Y[index]):
        if index + 1 >= len(PATH_X):
            break
        index += 1
    alpha = math.atan2(PATH_Y[index] - car.y, PATH_X[index] - car.x) - car.yaw
    return math.atan2(2.0 * 2.9 * math.sin(alpha) / lookahead, 1.0), index


def goertzel(samples, frequency, rate=8000):
    k = int(0.5 + len(samples) * frequency / rate)
    coefficient = 2 * math.cos(2 * math.pi * k / len(samples))
    previous = before = 0
    for sample in samples:
        previous, before = sample + coefficient * previous - before, previous
    return previous**2 + before**2 - coefficient * previous * before


KEYS = ["123", "456", "789", "*0#"]


@given(lambda r: ((normal(r, 64) * 3000).astype(np.int16),))
def dtmf(samples):
    samples = samples / 32768
    rows = [goertzel(samples, f) for f in (697, 770, 852, 941)]
    columns = {f: goertzel(samples, f) for f in (1209, 1336, 1477)}
    row = rows.index(max(rows))
    column = max(range(3), key=lambda i: list(columns.values())[i])
    return ord(KEYS[row][column]) if rows[row] > 0.01 else 0


@given(lambda r: (np.zeros(4), np.eye(4) * 10, normal(r, 16), normal(r, 16)))
def rls(w, p, x, d, forgetting=0.99):
    taps = np.zeros((4, 1))
    errors = np.empty_like(d)
    for n in range(len(x)):
        taps = np.roll(taps, 1)
        taps[0] = x[n]
        gain = p @ taps / (forgetting + (taps.T @ p @ taps).item())
        errors[n] = d[n] - np.dot(w, taps.flatten())
        w += gain[:, 0] * errors[n]
        p = (p - np.outer(gain, taps.T @ p)) / forgetting
    return w, p, errors


@given(lambda r: (np.exp(0.2j * np.arange(32) + 0.1j * normal(r, 32)).astype(np.complex64), 0.0, 0.0))
def pll(samples, phase, frequency):
    out = np.zeros(len(samples), dtype=np.complex64)
    for i, sample in enumerate(samples):
        out[i] = sample * np.exp(-1j * phase)
        error = cmath.phase(out[i])
        frequency += 0.01 * error
        phase += frequency + 0.13 * error
        while phase >= 2 * np.pi:
            phase -= 2 * np.pi
        while phase < 0:
            phase += 2 * np.pi
    return out, phase, frequency


class Quaternion:
    def __init__(self, w, x, y, z):
        self.q = np.array([w, x, y, z])

    @property
    def unit(self):
        size = norm(self.q)
        return Quaternion(*(self.q / size)) if size > 0 else Quaternion(1.0, 0.0, 0.0, 0.0)

    def __mul__(self, other):
        if not isinstance(other, Quaternion):
            return Quaternion(*(self.q * other))
        v, u = self.q[1:], other.q[1:]
        return Quaternion(self.q[0] * other.q[0] - v @ u, *(self.q[0] * u + other.q[0] * v + np.cross(v, u)))

    def __add__(self, other):
        return Quaternion(*(self.q + other.q))


@given(lambda r: (normal(r, 4), normal(r, 3), normal(r, 3)))
def mahony(q, gyro, accel):
    attitude = Quaternion(*q).unit
    if np.any(accel):
        accel = accel / norm(accel)
        down = Rotation.from_quat(attitude.q, scalar_first=True).inv().apply([0, 0, 1])
        gyro = gyro + 2.0 * np.cross(accel, down)
    attitude += attitude * Quaternion(0, *gyro) * (0.5 * DT)
    return attitude.unit.q, Rotation.from_quat(np.r_[attitude.q[1:], attitude.q[0]]).as_euler("ZYX", degrees=True)


@given(lambda r: (normal(r, 4, 1), np.eye(4), normal(r, 2, 1), normal(r, 2, 1)))
def ekf(x, p, z, u):
    yaw, v = x[2, 0], u[0, 0]
    b = np.array([[DT * math.cos(yaw), 0], [DT * math.sin(yaw), 0], [0.0, DT], [1.0, 0.0]])
    jacobian = np.eye(4)
    jacobian[:2, 2:] = [[-DT * v * sin(yaw), DT * cos(yaw)], [DT * v * cos(yaw), DT * sin(yaw)]]
    h = np.hstack((np.eye(2), np.zeros((2, 2))))
    x = np.diag([1.0, 1, 1, 0]) @ x + b @ u
    p = jacobian @ p @ jacobian.T + np.diag([0.1, 0.1, np.deg2rad(1.0), 1.0]) ** 2
    gain = p @ h.T @ inv(h @ p @ h.T + np.eye(2))
    x = x + gain @ (z - h @ x)
    x[2] = (x[2] + np.pi) % (2 * np.pi) - np.pi
    return x, (np.eye(len(x)) - gain @ h) @ p


BANDPASS = signal.butter(2, [5, 15], "bandpass", fs=100)


@given(lambda r: (normal(r, 96),))
def heart_rate(ecg):
    energy = np.convolve(np.ediff1d(signal.lfilter(*BANDPASS, ecg)) ** 2, np.ones(5) / 5, "same")
    is_peak = (energy[1:-1] > energy[:-2]) & (energy[1:-1] >= energy[2:]) & (energy[1:-1] > energy.mean())
    peaks = np.where(is_peak)[0] + 1
    if len(peaks) < 2:
        return 0.0, 0.0
    return 6000 * (len(peaks) - 1) / (peaks[-1] - peaks[0]), np.median(energy[peaks])


STEPS = [7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97]
ADJUSTMENTS = (-1, -1, -1, -1, 2, 4, 6, 8)


@given(lambda r: ((normal(r, 24) * 80).astype(np.int16),))
def adpcm(samples):
    codes = np.zeros(len(samples), np.uint8)
    predicted = index = 0
    for n, sample in enumerate(samples):
        step, difference = STEPS[index], int(sample) - predicted
        code = 8 if difference < 0 else 0
        difference, change = abs(difference), step >> 3
        for bit in (4, 2, 1):
            if difference >= step:
                code |= bit
                difference -= step
                change += step
            step >>= 1
        predicted += -change if code & 8 else change
        if predicted > 32767:
            predicted = 32767
        elif predicted < -32768:
            predicted = -32768
        index = min(max(index + ADJUSTMENTS[code & 7], 0), len(STEPS) - 1)
        codes[n] = code
    return codes, predicted, index


class Charger(Enum):
    IDLE = auto()
    BULK = auto()
    FLOAT = auto()


CURRENTS = {Charger.IDLE: 0.0, Charger.BULK: 2.0, Charger.FLOAT: 0.1}
CHARGE = CubicSpline([3.0, 3.4, 3.7, 4.0, 4.2], [0, 0.1, 0.5, 0.85, 1])


@given(lambda r: (Charger(r.integers(1, 4)), 3.7 + normal(r, 4) / 3))
def charger(mode, cells):
    assert cells.min() > 0, "a cell is disconnected"
    weakest, *_, strongest = sorted(cells)
    match mode, bool(strongest > 4.0):
        case Charger.IDLE, False:
            mode = Charger.BULK
        case Charger.BULK | Charger.IDLE, True:
            mode = Charger.FLOAT
        case Charger.FLOAT, _ if weakest < 3.6:
            mode = Charger.BULK
    return mode, CURRENTS[mode], float(CHARGE(weakest)), sum(1 for cell in cells if cell > weakest + 0.05)


@given(lambda r: (normal(r, 2) / 2 + 1, normal(r, 3)))
def inverse_kinematics(goal, angles):
    for _ in range(30):
        totals = np.cumsum(angles)
        error = goal - np.array([cos(totals).sum(), sin(totals).sum()])
        if norm(error) < 1e-3:
            return angles, True
        jacobian = np.zeros((2, 3))
        for i in range(3):
            jacobian[:, i] = -np.sum(sin(totals[i:])), np.sum(cos(totals[i:]))
        angles = angles + 0.5 * jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 0.1 * np.identity(2), error)
    return angles, False


@given(lambda r: (normal(r, 40),))
def levinson(frame):
    r = np.correlate(frame, frame, "full")[len(frame) - 1 :]
    a, error = np.zeros(7), r[0]
    a[0] = 1.0
    for i in range(1, 7):
        k = -np.dot(a[:i], r[i:0:-1]) / error
        a[1 : i + 1] += k * a[i - 1 :: -1][:i]
        error *= 1 - k * k
    return a, error
