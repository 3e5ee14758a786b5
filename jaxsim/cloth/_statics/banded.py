"""A direct solver for a cloth's stiffness matrix.

The vertices are put in an order in which each is coupled only to those within one block of it.
The matrix is then block tridiagonal, and its Cholesky factor takes only dense products.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Int

from jaxsim.cloth._layout.topology import Topology


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Band:
    places: Int[Array, " n"]  # of each vertex in the order
    width: int = field(kw_only=True, metadata={"static": True})  # vertices in a block
    reach: int = field(kw_only=True, metadata={"static": True})  # the same, without the hinges

    @property
    def blocks(self) -> int:
        return -(-self.places.shape[-1] // self.width)

    @property
    def entries(self) -> int:
        """How many numbers the matrix takes, and its factor again."""
        return 2 * self.blocks * (3 * self.width) ** 2


def find_band(topology: Topology, count: int) -> Band:
    """The narrower of the mesh's own order and reverse Cuthill-McKee's."""
    from scipy.sparse import csgraph, csr_array

    edges = np.stack([topology.triangles, np.roll(topology.triangles, 1, axis=1)]).reshape(2, -1)
    graph = csr_array((np.ones(edges.shape[1], bool), edges.astype(np.int32)), (count, count))
    orders = [np.arange(count), np.argsort(csgraph.reverse_cuthill_mckee(graph))]
    pairs = np.hstack([edges, topology.hinges[:, 2:].T])
    widths = [int(np.ptp(places[pairs], axis=0).max()) for places in orders]
    places = orders[np.argmin(widths)]
    reach = int(np.ptp(places[edges], axis=0).max())
    return Band(jnp.asarray(places, jnp.int32), width=min(widths), reach=reach)


def add_up(band: Band, elements: Sequence[tuple[Array, Array]]) -> Array:
    """Add up `(arity, e)` vertices' `(e, arity, arity, 3, 3)` entries. Vertex n is left out.

    Each vertex's row holds the block to the left of its own, and then its own.
    """
    width, rows = band.width, band.blocks * band.width
    total = jnp.zeros((rows * 2 * width, 9), elements[0][1].dtype)
    for vertices, entries in elements:
        places = band.places.at[vertices.T].get(mode="fill", fill_value=-1)
        row, column = places[:, :, None], places[:, None]
        offset = column - (row // width - 1) * width
        kept = (row >= 0) & (column >= 0) & (offset < 2 * width)
        index = jnp.where(kept, row * 2 * width + offset, len(total))
        total = total.at[index.ravel()].add(entries.reshape(-1, 9), mode="drop")
    return total.reshape(band.blocks, width, 2, width, 3, 3)


def factorise(band: Band, matrix: Array, diagonal: Array) -> tuple[Array, Array]:
    """The Cholesky factor of `matrix` plus a number for each vertex, and whether there is one."""
    size = 3 * band.width
    shifts = _to_blocks(band, jnp.broadcast_to(diagonal, (3, len(diagonal))), fill=1)

    def eliminate(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        i, before, factor = carry
        left, own = matrix[i].transpose(1, 0, 3, 2, 4).reshape(2, size, size)
        link = solve_triangular(before, left.T, lower=True).T
        rest = own + jnp.diag(shifts[i]) - link @ link.T
        root = lax.linalg.cholesky(rest, symmetrize_input=False)
        return i + 1, root, factor.at[i].set(jnp.stack([link, root]))

    def goes_on(carry: tuple[Array, Array, Array]) -> Array:
        return (carry[0] < band.blocks) & jnp.isfinite(carry[1][-1, -1])

    empty = jnp.zeros((band.blocks, 2, size, size), matrix.dtype)
    first = jnp.int32(0), jnp.eye(size, dtype=matrix.dtype), empty
    _, last, factor = lax.while_loop(goes_on, eliminate, first)
    return factor, jnp.isfinite(last[-1, -1])


def solve(band: Band, factor: Array, forces: Array) -> Array:
    """The `(3, n)` moves that the factorised matrix takes to `forces`."""

    def down(before: Array, block: tuple[Array, Array]) -> tuple[Array, Array]:
        (link, root), given = block
        found = solve_triangular(root, given - link @ before, lower=True)
        return found, found

    def up(passed: Array, block: tuple[Array, Array]) -> tuple[Array, Array]:
        (link, root), given = block
        found = solve_triangular(root, given - passed, lower=True, trans="T")
        return found @ link, found

    given = _to_blocks(band, forces, fill=0)
    _, half = lax.scan(down, jnp.zeros_like(given[0]), (factor, given))
    _, moves = lax.scan(up, jnp.zeros_like(given[0]), (factor, half), reverse=True)
    return moves.reshape(-1, 3)[band.places].T


def _to_blocks(band: Band, columns: Array, fill: float) -> Array:
    rows = jnp.full((band.blocks * band.width, 3), fill, columns.dtype)
    return rows.at[band.places].set(columns.T, unique_indices=True).reshape(band.blocks, -1)
