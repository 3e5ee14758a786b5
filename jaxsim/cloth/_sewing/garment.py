"""A garment from flat panels and the seams between them. All of this runs on the host."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.cloth._layout.topology import shared_sides
from jaxsim.cloth._sewing.outlines import Piece, Side, cut_panels
from jaxsim.cloth._sewing.triangulation import laplacian
from jaxsim.geometry import Mesh, triangle_mesh


@dataclass(frozen=True)
class Panel:
    """A flat piece of cloth.

    Attributes:
        points: `(k, 2)`, in m: its outline, in order, or else the vertices of `faces`.
        placement: Where it starts: a 4×4 matrix for the points (x, y, 0), or a function from
            `(k, 2)` points to `(k, 3)`, which can wrap it around a body. None leaves it at z = 0.
        faces: `(m, 3)`, if it is already triangulated.
    """

    points: Numbers
    _: KW_ONLY
    placement: Numbers | Callable[[np.ndarray], Numbers] | None = None
    faces: Numbers | None = None


@dataclass(frozen=True)
class Seam:
    """Two edges that are sewn together, first point to first and last to last.

    Each is a panel's index, and then its points along the edge, in order: `(0, [3, 4, 5])`. Edges
    of different lengths are eased together evenly.
    """

    one: tuple[int, Sequence[int]]
    other: tuple[int, Sequence[int]]


@dataclass(frozen=True)
class Garment:
    """Sewn panels. Simulate them with `build(garment.mesh, pattern=garment.pattern)`.

    Attributes:
        mesh: The panels where they were placed, drawn together at the seams.
        pattern: Each panel's flat vertices in turn, in m. They are also the mesh's UVs.
        panel_of: The panel of each face.
        vertex_of: For each panel, the mesh's vertex at each of its points, or nearest to it.
    """

    mesh: Mesh
    pattern: Array
    panel_of: np.ndarray
    vertex_of: tuple[np.ndarray, ...]
    _pieces: tuple[Piece, ...]

    def pattern_for(self, points: Sequence[Numbers]) -> Array:
        """The pattern if each panel had these points instead. It traces, for their gradient.

        The triangles stay the same, so sew again after a large change.
        """
        if len(points) != len(self._pieces):
            raise ValueError(
                f"points must have an entry for each of the {len(self._pieces)} panels, but it "
                f"has {len(points)}."
            )
        rows = []
        for i, (given, piece) in enumerate(zip(points, self._pieces, strict=True)):
            new = _checks.floats(f"points[{i}]", given, piece.given.shape, dtype=self.pattern.dtype)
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
    for name, items, kind in ("panels", panels, Panel), ("seams", seams, Seam):
        if not isinstance(items, list | tuple) or not all(isinstance(x, kind) for x in items):
            raise TypeError(f"{name} must be a list, with only a {kind.__name__} in each place.")
    if not panels:
        raise ValueError("panels is empty, so there is nothing to sew.")
    if _checks.is_traced([(panel.points, panel.placement) for panel in panels]):
        raise TypeError(
            "sew runs on the host, but it was given traced arrays. Sew once outside, and use "
            "dataclasses.replace(model, pattern=garment.pattern_for(points)) inside."
        )
    if spacing is not None:
        spacing = float(_checks.floats("spacing", spacing, (), sign="positive"))
    shapes = [_shape(f"panels[{i}]", panel) for i, panel in enumerate(panels)]
    sides = [
        (_side(f"seams[{i}].one", x.one, shapes), _side(f"seams[{i}].other", x.other, shapes))
        for i, x in enumerate(seams)
    ]
    pieces, stitches = cut_panels(shapes, sides, spacing)

    firsts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
    panel_of = np.repeat(np.arange(len(pieces)), [len(piece.faces) for piece in pieces])
    corners = np.vstack([x.faces + first for x, first in zip(pieces, firsts, strict=False)])
    pairs = [
        np.stack([firsts[a.panel] + a.points, firsts[b.panel] + b.points]) for a, b in stitches
    ]
    vertex = _weld(np.hstack([np.zeros((2, 0), int), *pairs]), firsts[-1])
    corners = _wound_alike(corners, vertex, panel_of)

    flat = np.vstack([piece.points for piece in pieces])
    placed = np.vstack([_place(i, panels[i], piece.points) for i, piece in enumerate(pieces)])
    vertices = _drawn_together(placed, flat, corners, vertex)
    mesh = triangle_mesh(vertices, vertex[corners], uvs=flat, uv_faces=corners)
    assert mesh.uvs is not None
    vertex_of = tuple(vertex[x.nearest + first] for x, first in zip(pieces, firsts, strict=False))
    return Garment(mesh, mesh.uvs, panel_of, vertex_of, tuple(pieces))


def _shape(name: str, panel: Panel) -> tuple[np.ndarray, np.ndarray | None]:
    """A panel's points, and any faces."""
    shape = np.shape(np.asarray(panel.points, object))
    if len(shape) != 2 or shape[0] < 3 or shape[1] != 2:
        raise ValueError(
            f"{name}.points must be 3 or more (x, y) points, but its shape is {shape}."
        )
    _checks.floats(f"{name}.points", panel.points, shape)
    points = np.asarray(panel.points, np.float64)
    if panel.faces is None:
        return points, None
    faces = _checks.indices(f"{name}.faces", panel.faces, len(points), of=("point", "points"))
    if faces.ndim != 2 or faces.shape[1] != 3 or not len(faces):
        raise ValueError(f"{name}.faces must have shape (m, 3), but its shape is {faces.shape}.")
    return points, faces


def _side(name: str, side: Any, shapes: list[tuple[np.ndarray, Any]]) -> Side:
    if not isinstance(side, tuple | list) or len(side) != 2 or np.ndim(side[1]) != 1:
        raise TypeError(f"{name} must be a panel and its points, as (0, [1, 2]), not {side!r}.")
    panel, points = _checks.count(f"{name}'s panel", side[0], least=0), np.asarray(side[1])
    if panel >= len(shapes):
        raise ValueError(f"{name} is on panel {panel}, but the last is {len(shapes) - 1}.")
    count = len(shapes[panel][0])
    whole = np.issubdtype(points.dtype, np.integer) and len(points) >= 2
    if not whole or points.min() < 0 or points.max() >= count:
        raise ValueError(
            f"{name} must list two or more of panel {panel}'s points, from 0 to {count - 1}, but "
            f"it has {points.tolist()}."
        )
    return Side(panel, points.astype(int), name)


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
