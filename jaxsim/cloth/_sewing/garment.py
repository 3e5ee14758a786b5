"""A garment from flat panels and the seams between them. All of this runs on the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._packing import packing_offsets
from jaxsim.cloth._layout.topology import shared_sides
from jaxsim.cloth._sewing.outlines import Piece, cut_panels
from jaxsim.cloth._sewing.pattern import (
    Panel,
    Pattern,
    Seam,
    blend_at,
    check_one_each,
    checked_pattern,
)
from jaxsim.cloth._sewing.triangulation import laplacian
from jaxsim.geometry import Mesh, triangle_mesh


@dataclass(frozen=True)
class Garment:
    """Sewn panels. Simulate them with `build(garment.mesh, pattern=garment.pattern)`.

    Attributes:
        mesh: The panels where they were placed, drawn together at the seams.
        pattern: Each panel's flat vertices in turn, in m. They are also the mesh's UVs.
        panel_of: The panel of each face.
        vertex_of: For each panel, the mesh's vertex at each of its points, or nearest to it.
        panels: Those that it was sewn from.
        seams: Likewise.
        unsewn: The panels where they were placed, with a vertex for each point of `pattern`.
        stitches: `(k, 2)`: the pairs of those vertices that the seams join, in order.
    """

    mesh: Mesh
    pattern: Array
    panel_of: np.ndarray
    vertex_of: tuple[np.ndarray, ...]
    panels: tuple[Panel, ...]
    seams: tuple[Seam, ...]
    unsewn: Mesh
    stitches: np.ndarray
    _pieces: tuple[Piece, ...]

    @property
    def grain(self) -> np.ndarray:
        """Its panel's for each face, for `build`."""
        return np.array([x.grain for x in self.panels], float)[self.panel_of]

    @property
    def layout(self) -> np.ndarray:
        """`pattern`, with the panels moved apart so that none overlaps another."""
        points = [piece.points for piece in self._pieces]
        return np.vstack([x + y for x, y in zip(points, packing_offsets(points), strict=True)])

    def with_points(self, points: Sequence[Numbers]) -> "Garment":
        """Sewn from other `all_points` of its panels, on the host, and with the same triangles.

        So nothing is compiled again, and its vertices can be compared with these.
        """
        panels = tuple(Pattern(self.panels).with_points(points).panels)
        pattern = self.pattern_for(points)
        flat = np.split(np.float64(pattern), np.cumsum([len(x.points) for x in self._pieces]))
        pieces = tuple(
            piece._replace(given=panel.all_points(), points=own)
            for piece, panel, own in zip(self._pieces, panels, flat, strict=False)
        )
        corners, vertex = np.asarray(self.unsewn.faces), _weld(self.stitches.T, len(self.pattern))
        mesh, unsewn = _meshes(panels, pieces, corners, vertex)
        return replace(
            self, mesh=mesh, pattern=pattern, panels=panels, unsewn=unsewn, _pieces=pieces
        )

    def seam_lengths(self, points: Sequence[Numbers] | None = None) -> Array:
        """`(seams, 2)`, in m: of both sides of each, or what they would be for other `points`."""
        points = self._checked([x.given for x in self._pieces] if points is None else points)
        shapes, seams = checked_pattern(self.panels, self.seams)
        lengths = []
        for side in (side for seam in seams for side in seam):
            steps = np.diff(blend_at(shapes[side.panel], side.points), axis=0)
            own = points[side.panel]
            edges = jnp.matmul(jnp.asarray(steps, own.dtype), own, precision="highest")
            lengths.append(jnp.linalg.norm(edges, axis=1).sum())
        return jnp.asarray(lengths, self.pattern.dtype).reshape(-1, 2)

    def _checked(self, points: Sequence[Numbers]) -> list[Array]:
        check_one_each(points, len(self._pieces))
        return [
            _checks.floats(f"points[{i}]", given, piece.given.shape, dtype=self.pattern.dtype)
            for i, (given, piece) in enumerate(zip(points, self._pieces, strict=True))
        ]

    def pattern_for(self, points: Sequence[Numbers]) -> Array:
        """The pattern if each panel had these `all_points` instead. It traces, for their gradient.

        The triangles stay the same, so sew again after a large change.
        """
        rows = []
        for new, piece in zip(self._checked(points), self._pieces, strict=True):
            if piece.weights is not None:
                weights, old, flat = (
                    jnp.asarray(x, new.dtype) for x in (piece.weights, piece.given, piece.points)
                )
                new = flat + jnp.matmul(weights, new - old, precision="highest")
            rows.append(new)
        return jnp.concatenate(rows)


def sew(
    panels: Sequence[Panel], seams: Sequence[Seam] = (), *, spacing: float | None = None
) -> Garment:
    """Triangulate `panels`, and join them along `seams`, whose two sides then share vertices.

    Args:
        panels: The pieces.
        seams: A seam may also join a panel to itself, as in a dart or a sleeve.
        spacing: The length of a triangle's edge, in m. The default gives about 1,000 vertices.

    Example:
        >>> tube = sew([Panel([(0, 0), (0.6, 0), (0.6, 0.3), (0, 0.3)], placement=lambda p: np.c_[
        ...     np.cos(10 * p[:, 0]) / 10, p[:, 1], np.sin(10 * p[:, 0]) / 10
        ... ])], [Seam((0, [0, 3]), (0, [1, 2]))], spacing=0.05)
        >>> bool(tube.vertex_of[0][0] == tube.vertex_of[0][1])
        True
    """
    shapes, sides = checked_pattern(panels, seams)
    if spacing is not None:
        spacing = float(_checks.floats("spacing", spacing, (), sign="positive"))
    pieces, stitches = cut_panels(shapes, sides, spacing)

    firsts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
    panel_of = np.repeat(np.arange(len(pieces)), [len(piece.faces) for piece in pieces])
    corners = np.vstack([x.faces + first for x, first in zip(pieces, firsts, strict=False)])
    pairs = [
        np.stack([firsts[a.panel] + a.points, firsts[b.panel] + b.points]) for a, b in stitches
    ]
    joined = np.hstack([np.zeros((2, 0), int), *pairs])
    joined = joined[:, joined[0] != joined[1]]
    vertex = _weld(joined, firsts[-1])
    corners = _wound_alike(corners, vertex, panel_of)

    mesh, unsewn = _meshes(panels, pieces, corners, vertex)
    assert mesh.uvs is not None
    vertex_of = tuple(vertex[x.nearest + first] for x, first in zip(pieces, firsts, strict=False))
    given = tuple(panels), tuple(seams)
    return Garment(mesh, mesh.uvs, panel_of, vertex_of, *given, unsewn, joined.T, tuple(pieces))


def _meshes(
    panels: Sequence[Panel], pieces: Sequence[Piece], corners: np.ndarray, vertex: np.ndarray
) -> tuple[Mesh, Mesh]:
    """Sewn, and unsewn."""
    flat = np.vstack([piece.points for piece in pieces])
    placed = np.vstack([_place(i, panels[i], piece.points) for i, piece in enumerate(pieces)])
    vertices = _drawn_together(placed, flat, corners, vertex)
    mesh = partial(triangle_mesh, uvs=flat, uv_faces=corners)
    return mesh(vertices, vertex[corners]), mesh(placed.astype(vertices.dtype), corners)


def _place(index: int, panel: Panel, points: np.ndarray) -> np.ndarray:
    name, spatial = f"panels[{index}].placement", np.pad(points, ((0, 0), (0, 1)))
    if panel.placement is None:
        return spatial
    if callable(panel.placement):
        placed = _checks.floats(f"{name}'s result", panel.placement(points.copy()), spatial.shape)
        return np.asarray(placed, np.float64)
    matrix = np.asarray(_checks.floats(name, panel.placement, (4, 4)), np.float64)
    return spatial @ matrix[:3, :3].T + matrix[:3, 3]


def _weld(pairs: np.ndarray, count: int) -> np.ndarray:
    """The vertex of each pattern point."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(pairs.shape[1]), pairs.astype(np.int32)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _wound_alike(corners: np.ndarray, vertex: np.ndarray, panel_of: np.ndarray) -> np.ndarray:
    """`corners`, with whole panels turned over so that neighbours face the same way."""
    start, (one, other) = vertex[corners].ravel(), shared_sides(vertex[corners])
    links = np.stack([panel_of[one // 3], panel_of[other // 3], start[one] == start[other]], axis=1)
    links = np.unique(np.vstack([links, links[:, [1, 0, 2]]]), axis=0).tolist()

    turned: dict[int, bool] = {}
    for first in range(panel_of.max() + 1):
        waiting = [(first, False)]
        while waiting:
            panel, over = waiting.pop()
            if panel not in turned:
                turned[panel] = over
                waiting += [(b, over != bool(same)) for a, b, same in links if a == panel]
    flips = np.array([turned[panel] for panel in range(len(turned))])[panel_of]
    return np.where(flips[:, None], corners[:, ::-1], corners)


def _drawn_together(
    placed: np.ndarray, flat: np.ndarray, corners: np.ndarray, vertex: np.ndarray
) -> np.ndarray:
    """Each seam meets halfway, and the cloth beside it follows for about as far as it moved."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import spsolve

    copies = np.bincount(vertex)
    result = np.stack([np.bincount(vertex, x) / copies for x in placed.T], axis=1)
    moves, loose = result[vertex] - placed, copies[vertex] == 1
    if (gap := np.linalg.norm(moves, axis=1).max()) > 0 and loose.any():
        edge = np.median(np.linalg.norm(flat[corners[:, 0]] - flat[corners[:, 1]], axis=1))
        matrix = laplacian(corners, len(flat)) + eye_array(len(flat)) * 1.5 * (edge / gap) ** 2
        matrix = matrix.tocsr()[loose]
        result[vertex[loose]] += spsolve(matrix[:, loose].tocsc(), -(matrix @ moves)).reshape(-1, 3)
    return result.astype(jax.dtypes.canonicalize_dtype(float))
