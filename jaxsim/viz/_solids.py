"""Colliders as triangles, for drawing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxsim import cloth, geometry
from jaxsim.cloth._colliders import Collider

_RINGS, _SECTORS = 14, 25


class Solid(NamedTuple):
    vertices: np.ndarray  # (frames or 1, k, 3)
    faces: np.ndarray
    frame: int | None = None  # the only one in which it is drawn


def solids(name: str, collider: Collider, positions: np.ndarray) -> Iterator[Solid]:
    """The surface of a collider, whose fields may have the frame axis of `positions`."""

    def field(key: str, ndim: int) -> np.ndarray:
        owner = collider.mesh if key == "vertices" else collider  # type: ignore[union-attr]
        value = np.asarray(getattr(owner, key), np.float64)
        value = value[None] if value.ndim == ndim else value
        sound = value.ndim == ndim + 1 and len(value) in (1, len(positions))
        if not (sound and (ndim != 1 or value.shape[1] == 3) and np.isfinite(value).all()):
            raise ValueError(
                f"{name}.{key} must be finite, and be one value or one for each of the "
                f"{len(positions)} frames, but its shape is {np.shape(getattr(owner, key))}."
            )
        return value

    def posed(local: np.ndarray, centre: str) -> np.ndarray:
        from scipy.spatial.transform import Rotation

        turns = Rotation.from_rotvec(field("rotation", 1)).as_matrix()
        return local @ turns.swapaxes(1, 2) + field(centre, 1)[:, None]

    match collider:
        case cloth.PlaneCollider():
            yield _plane(field("point", 1), field("normal", 1), positions)
        case cloth.SphereCollider() | cloth.CapsuleCollider():
            directions, faces = _ball()
            local = field("radius", 0)[:, None, None] * directions
            if isinstance(collider, cloth.CapsuleCollider):
                ends = np.repeat([[0, 0.5, 0], [0, -0.5, 0]], len(directions) // 2, axis=0)
                local = local + field("length", 0)[:, None, None] * ends
            yield Solid(posed(local, "center"), faces)
        case cloth.BoxCollider():
            corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
            sides = [
                (0, 1, 3, 2),
                (4, 6, 7, 5),
                (0, 4, 5, 1),
                (2, 3, 7, 6),
                (0, 2, 6, 4),
                (1, 5, 7, 3),
            ]
            yield Solid(posed(field("size", 1)[:, None] * corners, "center"), _halved(sides))
        case cloth.MeshCollider():
            yield Solid(posed(field("vertices", 2), "position"), np.asarray(collider.mesh.faces))
        case cloth.SdfCollider():
            grids, lower, upper = field("values", 3), field("lower", 1), field("upper", 1)
            for frame, grid in enumerate(grids):
                shares, faces = _level_set(grid)
                placed = posed(lower[:, None] + (upper - lower)[:, None] * shares, "position")
                if len(grids) == 1:
                    yield Solid(placed, faces)
                else:
                    yield Solid(placed[frame % len(placed)][None], faces, frame)
        case _:
            raise TypeError(f"{name} must be a collider, but it is a {type(collider).__name__}.")


def _halved(quads: Any) -> np.ndarray:
    return np.reshape(quads, (-1, 4))[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _plane(point: np.ndarray, normal: np.ndarray, positions: np.ndarray) -> Solid:
    """A square under all of the motion."""
    lengths = np.linalg.norm(normal, axis=1, keepdims=True)
    if not lengths.all():
        raise ValueError("A plane's normal must be a direction, but it is (0, 0, 0).")
    normal = normal / lengths
    low, high = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
    middle, reach = (low + high) / 2, 0.75 * np.linalg.norm(high - low)
    # A little low, so that cloth which lies on it is drawn over it.
    depth = np.sum((middle - point) * normal, axis=1, keepdims=True) + 2e-3 * reach
    u = np.cross(normal, np.eye(3)[np.abs(normal).argmin(axis=1)])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    v = np.cross(normal, u)
    square = reach * np.stack([u + v, v - u, -u - v, u - v], axis=1)
    return Solid((middle - depth * normal)[:, None] + square, _halved([0, 1, 2, 3]))


def _ball() -> tuple[np.ndarray, np.ndarray]:
    """A unit sphere with its equator twice, so that its halves can be drawn apart."""
    half = np.linspace(0, np.pi / 2, _RINGS // 2)
    around, down = np.meshgrid(np.linspace(0, 2 * np.pi, _SECTORS), np.r_[half, half + np.pi / 2])
    parts = np.sin(down) * np.cos(around), np.cos(down), np.sin(down) * np.sin(around)
    faces = geometry.grid_mesh(_SECTORS, _RINGS).faces
    return np.stack(parts, axis=-1).reshape(-1, 3), np.asarray(faces)


def _level_set(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Surface nets: a vertex in each cell that the surface crosses, as shares of the grid's box."""
    padded = np.pad(grid, 1, constant_values=np.abs(grid).max() + 1)
    cells, crossings = [], []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        starts = np.argwhere(np.diff(padded < 0, axis=axis))
        here, there = padded[*starts.T], padded[*(starts + step).T]
        u, v = np.roll(step, 1), np.roll(step, 2)
        cells.append(starts[:, None] - np.stack([0 * u, u, u + v, v]))
        crossings.append(starts - 1 + (here / (here - there))[:, None] * step)
    numbers = np.ravel_multi_index(tuple(np.concatenate(cells).reshape(-1, 3).T), padded.shape)
    _, corners, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), 3))
    np.add.at(sums, corners, np.concatenate(crossings).repeat(4, axis=0))
    return sums / counts[:, None] / (np.array(grid.shape) - 1), _halved(corners)
