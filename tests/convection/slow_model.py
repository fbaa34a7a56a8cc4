"""The solver again in whole-array NumPy: flux form, explicit walls, and a dense pressure solve."""

import numpy as np

from hpc.convection.mesh import Geometry

Z, Y, X = 0, 1, 2


def ahead(q, axis):
    return np.roll(q, -1, axis)


def behind(q, axis):
    return np.roll(q, 1, axis)


def mean_z(q):
    return (q[1:] + q[:-1]) / 2


def with_zero_walls(q):
    return np.pad(q, ((1, 1), (0, 0), (0, 0)))


class SlowModel:
    """Fields are [z, y, x]; w has its nz lower faces, as in the solver."""

    def __init__(self, physics, grid):
        self.physics, self.grid, geometry = physics, grid, Geometry(grid)
        self.spacing = {X: geometry.dx, Y: geometry.dy}
        self.z, self.dz, self.gaps = (
            a[:, None, None] for a in (geometry.z, geometry.dz, geometry.gaps)
        )

    def flux_divergence(self, sideways, upward, depth):
        """Of fluxes on the west and south faces and on all the levels between."""
        horizontal = sum((ahead(f, axis) - f) / self.spacing[axis] for axis, f in sideways.items())
        return horizontal + np.diff(upward, axis=Z) / depth

    def faces_of(self, w):
        return np.concatenate([w, 0 * w[:1]])

    def gradient(self, q):
        return {axis: (q - behind(q, axis)) / step for axis, step in self.spacing.items()}

    def diffusion(self, q, bottom, top):
        """Walls hold a value, or None for no flux."""
        lower, upper = (
            edge if wall is None else 0 * edge + wall
            for edge, wall in ((q[:1], bottom), (q[-1:], top))
        )
        vertical = np.diff(np.concatenate([lower, q, upper]), axis=Z) / self.gaps
        return self.flux_divergence(self.gradient(q), vertical, self.dz)

    def face_value(self, speed, far_behind, near_behind, near_ahead, far_ahead):
        if self.grid.scalar_scheme == "centred":
            return (near_behind + near_ahead) / 2

        def koren(far, upwind, downwind):
            with np.errstate(all="ignore"):
                ratio = np.nan_to_num((downwind - upwind) / (upwind - far), posinf=0, neginf=0)
            return (
                upwind
                + np.clip(np.minimum(2 * ratio, (1 + 2 * ratio) / 3), 0, 2) * (upwind - far) / 2
            )

        forward = koren(far_behind, near_behind, near_ahead)
        return np.where(speed > 0, forward, koren(far_ahead, near_ahead, near_behind))

    def scalar_tendency(self, q, walls, u, v, w):
        sideways = {
            axis: speed * self.face_value(speed, *(np.roll(q, n, axis) for n in (2, 1, 0, -1)))
            for axis, speed in ((X, u), (Y, v))
        }
        column = np.concatenate([0 * q[:1] + walls[0], q, 0 * q[:1] + walls[1]])
        inner = w[1:] * self.face_value(w[1:], column[:-3], column[1:-2], column[2:-1], column[3:])
        advection = self.flux_divergence(sideways, with_zero_walls(inner), self.dz)
        return self.physics.diffusivity * self.diffusion(q, *walls) - advection

    def horizontal_tendency(self, q, own, u, v, w):
        sideways = {
            axis: (speed + behind(speed, own)) * (q + behind(q, axis)) / 4
            for axis, speed in ((X, u), (Y, v))
        }
        upward = with_zero_walls((w + behind(w, own))[1:] / 2 * mean_z(q))
        walls = (
            0 if wall == "no-slip" else None for wall in (self.physics.bottom, self.physics.top)
        )
        advection = self.flux_divergence(sideways, upward, self.dz)
        return self.physics.viscosity * self.diffusion(q, *walls) - advection

    def vertical_tendency(self, u, v, w, buoyancy):
        inner, depth, faces = w[1:], self.gaps[1:-1], self.faces_of(w)
        sideways = {
            axis: mean_z(speed * self.dz) / depth * (inner + behind(inner, axis)) / 2
            for axis, speed in ((X, u), (Y, v))
        }
        advection = self.flux_divergence(sideways, mean_z(faces) ** 2, depth)
        diffusion = self.flux_divergence(
            self.gradient(inner), np.diff(faces, axis=Z) / self.dz, depth
        )
        return with_zero_walls(self.physics.viscosity * diffusion - advection + mean_z(buoyancy))[
            :-1
        ]

    def tendencies(self, state):
        u, v, w, dry, moist = state
        physics = self.physics
        buoyancy = np.maximum(moist, dry - physics.stratification * self.z)
        v_mean, u_mean = (v + ahead(v, Y)) / 2, (u + ahead(u, X)) / 2
        return np.array(
            [
                self.horizontal_tendency(u, X, u, v, w)
                + physics.coriolis * (v_mean + behind(v_mean, X)) / 2,
                self.horizontal_tendency(v, Y, u, v, w)
                - physics.coriolis * (u_mean + behind(u_mean, Y)) / 2,
                self.vertical_tendency(u, v, w, buoyancy),
                self.scalar_tendency(dry, physics.dry, u, v, w),
                self.scalar_tendency(moist, physics.moist, u, v, w),
            ]
        )

    def project(self, state):
        u, v, w = state[:3]
        divergence = self.flux_divergence({X: u, Y: v}, self.faces_of(w), self.dz)
        units = np.eye(u.size).reshape(-1, *u.shape)
        matrix = np.array([self.diffusion(unit, None, None).ravel() for unit in units]).T
        p = np.linalg.solve(matrix + 1 / u.size, divergence.ravel()).reshape(u.shape)
        slope = self.gradient(p)
        lift = with_zero_walls(np.diff(p, axis=Z) / self.gaps[1:-1])[:-1]
        return np.array([u - slope[X], v - slope[Y], w - lift, *state[3:]])

    def step(self, state, dt):
        first = self.project(state + dt * self.tendencies(state))
        second = self.project(3 / 4 * state + (first + dt * self.tendencies(first)) / 4)
        return self.project(state / 3 + 2 / 3 * (second + dt * self.tendencies(second)))
