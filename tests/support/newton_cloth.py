"""A cloth that shares no code with `jaxsim.cloth`: Newton's law on its energies, through SciPy.

The energy is `½ Σ A ε·D ε` over the triangles' Green strains, plus `½ Σ k θ²` over the hinges of
a flat sheet. Forces are explicit, the integrator is adaptive Runge-Kutta, and all is float64.
"""

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp


class Sheet:
    def __init__(self, rest, faces, fabric):
        self.rest, self.faces = np.asarray(rest, np.float64), np.asarray(faces)
        self.fabric = fabric
        spans = (self.rest[self.faces[:, 1:]] - self.rest[self.faces[:, :1]]).swapaxes(1, 2)
        flat = np.linalg.qr(spans).R
        self.areas = abs(np.linalg.det(flat)) / 2
        # The gradient of each corner's hat function, in its triangle's plane.
        self.hats = np.array([[-1, -1], [1, 0], [0, 1]]) @ np.linalg.inv(flat)
        self.masses = np.bincount(self.faces.ravel(), np.repeat(self.areas, 3)) * fabric.density / 3

        wings = defaultdict(list)
        for face, area in zip(self.faces.tolist(), self.areas, strict=True):
            for tip in face:
                wings[tuple(sorted(set(face) - {tip}))].append((tip, area))
        shared = [(edge, pair) for edge, pair in wings.items() if len(pair) == 2]
        self.hinges = np.array([(*edge, one[0], other[0]) for edge, (one, other) in shared])
        lengths = np.linalg.norm(np.subtract(*self.rest[self.hinges.T[:2]]), axis=1)
        self.rigidities = fabric.bending * lengths**2 / [a[1] + b[1] for _, (a, b) in shared]

        corners = np.r_[self.faces.ravel(), self.hinges.ravel()]
        self.collect = sparse.csr_array((np.ones(len(corners)), (corners, range(len(corners)))))

    def _stress(self, strain):
        stretch, poisson = self.fabric.stretch, self.fabric.poisson
        trace = np.trace(strain, axis1=1, axis2=2)[:, None, None] * np.eye(2)
        return stretch / (1 - poisson**2) * ((1 - poisson) * strain + poisson * trace)

    def _tangents(self, x):
        return x[self.faces].swapaxes(1, 2) @ self.hats

    def _angles(self, x):
        """Each hinge's angle, and its gradient at the four corners."""
        a, b, c, d = x[self.hinges.T]
        length = np.linalg.norm(b - a, axis=1, keepdims=True)
        axis = (b - a) / length
        n, m = np.cross(axis, c - a), np.cross(d - a, axis)
        angles = np.arctan2(np.vecdot(np.cross(m, n), axis), np.vecdot(n, m))
        at_c, at_d = n / np.vecdot(n, n)[:, None], m / np.vecdot(m, m)[:, None]
        at_b = -(at_c * np.vecdot(c - a, axis)[:, None] + at_d * np.vecdot(d - a, axis)[:, None])
        at_b /= length
        return angles, np.stack([-at_b - at_c - at_d, at_b, at_c, at_d], axis=1)

    def energy(self, x):
        tangents = self._tangents(x)
        strain = (tangents.mT @ tangents - np.eye(2)) / 2
        membrane = self.areas @ np.sum(strain * self._stress(strain), axis=(1, 2))
        return (membrane + self.rigidities @ self._angles(x)[0] ** 2) / 2

    def forces(self, x, v):
        """Elastic forces, with a dashpot beside each strain."""
        lag, tangents = self.fabric.damping, self._tangents(x)
        rate = tangents.mT @ self._tangents(v)
        strain = (tangents.mT @ tangents - np.eye(2) + lag * (rate + rate.mT)) / 2
        pulls = self.areas[:, None, None] * self.hats @ (tangents @ self._stress(strain)).mT
        angles, slopes = self._angles(x)
        moments = self.rigidities * (angles + lag * np.sum(slopes * v[self.hinges], axis=(1, 2)))
        turns = moments[:, None, None] * slopes
        return -self.collect @ np.concatenate([pulls.reshape(-1, 3), turns.reshape(-1, 3)])

    def motion(self, start, times, drag, held, carried):
        """Positions at `times`, from rest at the first. `carried(t)` places the `held` vertices."""

        def unpack(t, state):
            x, v = state.reshape(2, -1, 3).copy()
            x[held], v[held] = carried(t), (carried(t + 1e-6) - carried(t - 1e-6)) / 2e-6
            return x, v

        def rates(t, state):
            x, v = unpack(t, state)
            acceleration = self.forces(x, v) / self.masses[:, None] + [0, -9.81, 0] - drag * v
            acceleration[held] = 0
            return np.ravel([v, acceleration])

        first = np.ravel([start, np.zeros_like(start)])
        span = times[0], times[-1]
        solution = solve_ivp(rates, span, first, "RK23", times, rtol=1e-4, atol=1e-5)
        assert solution.success, solution.message
        return np.stack([unpack(*each)[0] for each in zip(times, solution.y.T, strict=True)])
