"""A cloth's vertices, edges and faces as one list, for self-collision. Integer work on the host."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim.cloth._colouring import padded_size
from jaxsim.geometry._overlaps import compact_order


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Elements:
    """Vertices, then edges, then faces, each in an order that keeps neighbours together."""

    vertices: Int[Array, "3 elements"]  # the last is repeated where there are fewer than three
    sizes: Int[Array, " elements"]  # 1, 2 or 3
    pieces: Int[Array, " size"]  # for each vertex, a label that its connected piece shares
    used: Bool[Array, " size"]
    spacing: Float[Array, ""]  # the median edge
    capacity: int = field(kw_only=True, metadata={"static": True})  # in pairs

    @property
    def vertex_count(self) -> int:
        return self.used.shape[-1]


def median_edge(vertices: np.ndarray, faces: np.ndarray) -> float:
    corners = vertices[faces].astype(np.float64)
    return float(np.median(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)))


def list_elements(vertices: np.ndarray, faces: np.ndarray, capacity: int) -> Elements:
    count, size = len(vertices), padded_size(len(vertices))
    ends = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)]).reshape(2, -1), axis=0)
    edges = np.stack(np.divmod(np.unique(ends[0].astype(np.int64) * count + ends[1]), count), 1)
    pieces, used = _pieces(edges, size), np.unique(faces)

    # Pieces may overlap at rest, as a pattern's do, and still be far apart in a state.
    spread = vertices.astype(np.float64)
    spread[:, 0] += 2 * np.ptp(spread[used], axis=0).max() * pieces[:count]
    kinds = [x[compact_order(spread[x].mean(axis=1))] for x in (used[:, None], edges, faces)]
    padded = [np.pad(x, ((0, 0), (0, 3 - x.shape[1])), mode="edge") for x in kinds]
    return Elements(
        jnp.asarray(np.concatenate(padded).T, jnp.int32),
        jnp.asarray(np.repeat([1, 2, 3], [len(x) for x in kinds]), jnp.int32),
        jnp.asarray(pieces, jnp.int32),
        jnp.asarray(np.isin(np.arange(size), used)),
        jnp.asarray(median_edge(vertices, faces), vertices.dtype),
        capacity=capacity,
    )


def _pieces(edges: np.ndarray, size: int) -> np.ndarray:
    """Label connected vertices alike, from 0, by hooking trees together and flattening them."""
    roots = np.arange(size)
    while (apart := edges[roots[edges[:, 0]] != roots[edges[:, 1]]]).size:
        np.minimum.at(roots, roots[apart].max(axis=1), roots[apart].min(axis=1))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]
