"""A triangle mesh."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._fusion import materialize
from jaxsim._spatial import distance as _surface
from jaxsim._spatial.pinches import is_pinched
from jaxsim._trees import register_distinct
from jaxsim._vectors import Vec3
from jaxsim.cloth._contact.colliders.base import (
    FAR,
    ZERO,
    CheckedCollider,
    Form,
    Hull,
    Instant,
    Obstacle,
    RigidCollider,
    Touch,
    Triangles,
    rotated,
)
from jaxsim.cloth._fields import ROTATION, VECTOR, Field
from jaxsim.geometry import Mesh

_PINCH = 1.8  # thicknesses, under which a gap between two parts of a body leaves cloth no room


@register_distinct
@dataclass(frozen=True)
class MeshCollider(RigidCollider):
    """A triangle mesh: a solid if it is closed, and otherwise a shell with two sides.

    Attributes:
        mesh: In the collider's own frame.
        position: Where the origin of that frame is.
        rotation: About `position`. It and the others are as for `SphereCollider`.
    """

    mesh: Mesh
    _: KW_ONLY
    position: Numbers = ZERO

    _fields: ClassVar = {
        "position": VECTOR,
        "rotation": ROTATION,
        "vertices": Field((None, 3), path="mesh.vertices"),
    }
    _origin: ClassVar = "position"

    def _check(self, name: str) -> None:
        _checks.expect(f"{name}.mesh", self.mesh, Mesh, "geometry.triangle_mesh or io.load_mesh")
        if not len(self.mesh.faces):
            raise ValueError(f"{name}.mesh has no faces, so there is nothing to touch.")

    def _faces(self) -> Array:
        return jnp.asarray(self.mesh.faces, jnp.int32)

    @staticmethod
    def _connect(solid: CheckedCollider) -> _surface.Connectivity:
        assert solid.faces is not None
        return _surface.connect(solid.form["vertices"], solid.faces)

    @staticmethod
    def _prepare(connectivity: Any, start: Form, change: Form | None) -> _surface.Skin:
        travel = None if change is None else change["vertices"]
        return _surface.skin(connectivity, start["vertices"], travel)

    @staticmethod
    def _find(body: Obstacle, instant: Instant, reach: Callable[[Any], Array]) -> Array:
        (arm, basis), travel = body.placement(instant), None
        if body.change is not None:
            rigid = body.rigid_travel(arm, 0.0)
            travel = jnp.sqrt(rigid.dot(rigid)) + 2 * abs(body.change["vertices"]).max()
        local = rotated(basis.T, arm)
        faces = _surface.nearest_faces(body.tables, local, instant.progress, reach(travel))
        if body.change is None:
            return faces
        # Cloth that a body pinches has nowhere to go, and would be tossed from side to side.
        view, thickness = (body.tables, local, instant.progress), body.solid.thickness
        found = _surface.measure(*lax.stop_gradient(view), lax.max(faces, np.int32(0)))
        deforms = (body.tables.connectivity.outward != 0) & body.change["vertices"].any()
        asked = deforms & (faces >= 0) & (found.distance < 2 * thickness)
        return jnp.where(is_pinched(*view, found, asked, _PINCH * thickness), -1, faces)

    @staticmethod
    def _follow(body: Obstacle, faces: Array | None, instant: Instant) -> Array:
        assert faces is not None
        arm, basis = body.placement(instant)
        local = materialize(rotated(basis.T, arm))
        return _surface.follow_faces(body.tables, local, instant.progress, faces)

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        assert faces is not None
        found = _surface.measure(body.tables, local, progress, lax.max(faces, np.int32(0)))
        return Touch(jnp.where(faces < 0, FAR, found.distance), found.normal, found.travel)

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        """A sum of tetrahedra if it is closed, and otherwise of triangles."""
        vertices, closed = solid.form["vertices"], MeshCollider._connect(solid).outward != 0
        middle = vertices.mean(axis=0)
        a, b, c = corners = (vertices - middle[None])[solid.faces].swapaxes(0, 1)
        normals, total = jnp.cross(b - a, c - a), a + b + c
        areas = jnp.sqrt(jnp.sum(normals**2, axis=1) + 1e-30)
        sizes, count = (
            jnp.where(closed, jnp.sum(a * normals, axis=1), areas),
            jnp.where(closed, 4, 3),
        )
        shares, count = sizes / sizes.sum(), count.astype(sizes.dtype)
        centre = jnp.sum(shares[:, None] * total, axis=0) / count
        products = sum(x[:, :, None] * x[:, None] for x in (*corners, total))
        second = jnp.sum(shares[:, None, None] * products, axis=0) / (count * (count + 1))
        spread, centre = second - centre[:, None] * centre[None], centre + middle
        return Hull(centre, spread, vertices - centre[None], jnp.zeros_like(count))

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        return size["vertices"], np.asarray(self.mesh.faces)
