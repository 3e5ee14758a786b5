"""Colliders as triangles, for drawing."""

from typing import NamedTuple

import numpy as np

from jaxsim import cloth


class Solid(NamedTuple):
    vertices: np.ndarray  # (frames or 1, k, 3)
    faces: np.ndarray
    frame: int | None = None  # the only one in which it is drawn


def solids(name: str, collider: cloth.Collider, positions: np.ndarray) -> list[Solid]:
    """The surface of a collider, whose fields may have the frame axis of `positions`."""
    if not isinstance(collider, cloth.Collider):
        raise TypeError(f"{name} must be a collider, but it is a {type(collider).__name__}.")
    around = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
    vertices, faces = zip(
        *collider.triangles(frames=len(positions), around=around, name=name), strict=True
    )
    if all(np.array_equal(each, faces[0]) for each in faces):
        return [Solid(np.stack(vertices), faces[0])]
    return [Solid(x[None], faces[frame], frame) for frame, x in enumerate(vertices)]
