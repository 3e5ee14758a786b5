"""Small scenes that several test files share."""

from pathlib import Path

import numpy as np

from jaxsim import cloth, geometry

NO_GRAVITY = cloth.World(gravity=(0.0, 0.0, 0.0))


def reference(name):
    with np.load(Path(__file__).parent / "reference" / f"{name}.npz") as arrays:
        return dict(arrays)


def run(model, material, world, state=None, **options):
    return cloth.rollout(model, material, world, state or cloth.initial_state(model), **options)


def bumpy_sheet(nx=4, nz=4, *, seed=0):
    """An irregular, curved sheet, 0.3 m square, so that no symmetry hides an error."""
    mesh = geometry.grid_mesh(nx, nz, size=(0.3, 0.3))
    noise = np.random.default_rng(seed).uniform(-0.2, 0.2, mesh.vertices.shape) * 0.3 / max(nx, nz)
    return mesh.with_vertices(np.asarray(mesh.vertices) + noise)


def speeds(trajectory):
    return np.linalg.norm(np.asarray(trajectory.velocities), axis=-1)


def edge_lengths(positions, faces):
    corners = np.asarray(positions, np.float64)[np.asarray(faces)]
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=-1).ravel()


def vertex_areas(positions, faces):
    a, b, c = np.asarray(positions, np.float64)[np.asarray(faces).T]
    thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
    return np.bincount(np.ravel(faces), np.repeat(thirds, 3), minlength=len(positions))
