"""A cloth's vertices, edges and faces as one list, for self-collision. Integer work on the host."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim._spatial.overlaps import compact_order
from jaxsim.cloth._layout.colouring import padded_size
from jaxsim.cloth._layout.topology import edges_in


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Features:
    """Vertices, then edges, then faces, each in an order that keeps neighbours together."""

    vertices: Int[Array, "3 features"]  # the last is repeated where there are fewer than three
    sizes: Int[Array, " features"]  # 1, 2 or 3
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


def list_features(vertices: np.ndarray, faces: np.ndarray, capacity: int) -> Features:
    count, size = len(vertices), padded_size(len(vertices))
    edges = edges_in(faces)
    pieces, used = _pieces(edges, size), np.unique(faces)

    # Pieces may overlap at rest, as a pattern's do, and still be far apart in a state.
    spread = vertices.astype(np.float64)
    spread[:, 0] += 2 * np.ptp(spread[used], axis=0).max() * pieces[:count]
    kinds = [x[compact_order(spread[x].mean(axis=1))] for x in (used[:, None], edges, faces)]
    padded = [np.pad(x, ((0, 0), (0, 3 - x.shape[1])), mode="edge") for x in kinds]
    return Features(
        jnp.asarray(np.concatenate(padded).T, jnp.int32),
        jnp.asarray(np.repeat([1, 2, 3], [len(x) for x in kinds]), jnp.int32),
        jnp.asarray(pieces, jnp.int32),
        jnp.asarray(np.isin(np.arange(size), used)),
        jnp.asarray(median_edge(vertices, faces), vertices.dtype),
        capacity=capacity,
    )


def _pieces(edges: np.ndarray, size: int) -> np.ndarray:
    """Label connected vertices alike, from 0."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1]
