"""Smooth fields over a cloth."""

from typing import NamedTuple

import numpy as np

from jaxsim import cloth


class Modes(NamedTuple):
    """The longest waves of a membrane with a free border, from the constant one up."""

    shapes: np.ndarray  # (n, modes), each with a mean square of 1 over the cloth
    areas: np.ndarray  # of the cloth around each vertex, in m²

    @staticmethod
    def of(model: cloth.Model, count: int) -> "Modes":
        from scipy import sparse
        from scipy.sparse.linalg import eigsh

        faces, size = np.asarray(model.faces), len(model.rest_positions)
        corners = np.asarray(model.rest_positions, np.float64)[faces]
        sides = np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1)
        area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
        area = np.maximum(area, 1e-3 * area.mean())
        blocks = np.einsum("fik,fjk->fij", sides, sides) / (4 * area[:, None, None])
        places = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
        used = np.unique(faces)
        laplacian = sparse.csc_array((blocks.ravel(), places), (size, size))[used][:, used]
        areas = np.bincount(faces.ravel(), np.repeat(area / 3, 3), size)
        values, vectors = eigsh(
            laplacian, min(count, len(used) - 1), sparse.diags_array(areas[used] / areas.sum()),
            sigma=-1.0, v0=np.random.default_rng(0).random(len(used)),
        )  # fmt: skip
        shapes = np.zeros((size, len(values)), np.float32)
        shapes[used] = vectors[:, values.argsort()]
        return Modes(shapes, areas.astype(np.float32))
