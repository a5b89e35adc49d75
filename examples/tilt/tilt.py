"""A Kalman filter for the tilt of a balancing robot, in plain NumPy. The state is the angle and the gyro's bias."""

import numpy as np


class Tilt:
    def __init__(self, dt=0.01):
        self.x, self.P = np.zeros(2), np.eye(2)
        self.F, self.B = np.array([[1, -dt], [0, 1]]), np.array([dt, 0])
        self.Q, self.R = np.diag([1e-5, 3e-5]), 0.03

    def predict(self, gyro):
        self.x = self.F @ self.x + self.B * gyro
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, accel):
        assert np.linalg.norm(accel) > 1, "free fall"
        gain = self.P[:, 0] / (self.P[0, 0] + self.R)
        self.x += gain * (np.arctan2(accel[1], accel[2]) - self.x[0])
        self.P -= np.outer(gain, self.P[0])
        return self.x[0]
