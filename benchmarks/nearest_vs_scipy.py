"""Time `chamfer` and `closest_point` beside searches through SciPy's k-d tree.

Each call builds its tree anew, as it must for a cloth that moves.
"""

import argparse
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import report
import trimesh
from scipy.spatial import KDTree
from timing import Job, Program, median_seconds

from jaxsim import geometry, optimize

CANDIDATES = 8  # faces that the peer tests for each point


def wavy(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.stack([x, 0.05 * np.sin(9 * x) * np.cos(7 * z), z], axis=1).astype("f")


def tree_chamfer(*pairs: tuple[np.ndarray, np.ndarray]) -> float:
    return sum(np.mean(KDTree(b).query(a, workers=-1)[0] ** 2) for a, b in pairs)


def tree_closest(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> float:
    """Test the faces with the nearest centres, which on an even mesh include the closest."""
    corners = 1e3 * vertices[faces]  # trimesh's tolerances suit millimetres
    near = KDTree(corners.mean(axis=1)).query(1e3 * points, CANDIDATES, workers=-1)[1]
    queries = np.repeat(1e3 * points, CANDIDATES, axis=0)
    gaps = trimesh.triangles.closest_point(corners[near.ravel()], queries) - queries
    return np.sum((gaps / 1e3) ** 2, axis=1).reshape(near.shape).min(axis=1).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--side", type=int, default=100, help="of the sheet, in vertices")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    random, mesh = np.random.default_rng(0), geometry.grid_mesh(options.side, options.side)
    vertices, faces = wavy(*np.asarray(mesh.vertices).T[::2]), np.asarray(mesh.faces)
    points = wavy(*random.random((2, options.points)))
    points += random.normal(0, 0.002, points.shape).astype("f")

    def to_surface(vertices: jax.Array, points: jax.Array) -> jax.Array:
        return (geometry.closest_point(mesh.with_vertices(vertices), points).distance ** 2).mean()

    cases: dict[str, tuple[Job, Callable[..., jax.Array]]] = {
        "`chamfer`": (
            partial(tree_chamfer, (points, vertices), (vertices, points)),
            optimize.chamfer,
        ),
        "`chamfer`, one-sided": (
            partial(tree_chamfer, (points, vertices)),
            lambda vertices, points: optimize.chamfer(points, vertices, one_sided=True),
        ),
        "`closest_point`": (partial(tree_closest, vertices, faces, points), to_surface),
    }
    report.machine("scipy", "trimesh")
    report.comparison()
    for name, (peer, loss) in cases.items():
        value, both = (Program(f, vertices, points) for f in (loss, jax.value_and_grad(loss)))
        np.testing.assert_allclose([value(), both()[0]], peer(), rtol=1e-3)
        theirs, alone, with_gradient = median_seconds([peer, value, both], options.rounds)
        report.versus(name, "SciPy", theirs, alone, value)
        report.versus(f"{name}, with the gradient", "SciPy, without", theirs, with_gradient, both)


if __name__ == "__main__":
    main()
