"""A half-space."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._fusion import materialize
from jaxsim._trees import register_distinct
from jaxsim.cloth import _rotations
from jaxsim.cloth._contact.colliders.base import (
    ZERO,
    Collider,
    Form,
    Instant,
    Obstacle,
    Touch,
    Triangles,
    rotated,
)
from jaxsim.cloth._contact.colliders.tessellation import halved
from jaxsim.cloth._fields import VECTOR, Field
from jaxsim.cloth._kernels import vec


def _unit_normals(label: str, given: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    if shape == (3,):
        return _checks.direction(label, given, dtype=dtype)
    value = _checks.floats(label, given, shape, dtype=dtype)
    if not _checks.is_traced(given) and not np.asarray(given).any(axis=-1).all():
        raise ValueError(f"{label} must be a direction in each frame, but one is (0, 0, 0).")
    return jax.vmap(lambda normal: _checks.direction(label, normal))(value)


@register_distinct
@dataclass(frozen=True, kw_only=True)
class PlaneCollider(Collider):
    """A solid half-space with Coulomb friction.

    Attributes:
        point: Any point on its surface.
        normal: The direction out of the solid, of any length.
        friction: The coefficient of both static and sliding friction.
        thickness: How far from the surface the cloth's vertices stay, in m.
    """

    point: Numbers = ZERO
    normal: Numbers = (0.0, 1.0, 0.0)
    friction: ArrayLike = 0.5
    thickness: ArrayLike = 0.0

    _fields: ClassVar = {"point": VECTOR, "normal": Field((3,), read=_unit_normals)}
    _origin: ClassVar = "point"
    _bounded: ClassVar = False

    @staticmethod
    def _turn(start: Form, end: Form) -> Array:
        return _rotations.aligning(start["normal"], end["normal"])

    @classmethod
    def _touch(cls, body: Obstacle, faces: Array | None, instant: Instant, share: float) -> Touch:
        (anchor, offsets, progress), normal = instant, vec(body.solid.form["normal"])
        far, near, travel = vec(anchor) - vec(body.solid.form["point"]), vec(offsets), None
        if body.change is not None:
            turn = _rotations.matrix(progress * body.change["rotation"])
            normal = materialize(rotated(turn, normal))
            near -= vec(progress * body.change["point"])
            travel = body.rigid_travel(far + near, share)
        return Touch(far.dot(normal) + near.dot(normal), normal, travel)

    def _posed_triangles(self, form: dict[str, np.ndarray], around: np.ndarray) -> list[Triangles]:
        normal = form["normal"] / np.linalg.norm(form["normal"], axis=1, keepdims=True)
        low, high = around.min(axis=0), around.max(axis=0)
        middle, reach = (low + high) / 2, 0.75 * np.linalg.norm(high - low)
        # A little low, so that cloth which lies on it is drawn over it.
        depth = np.sum((middle - form["point"]) * normal, axis=1, keepdims=True) + 2e-3 * reach
        u = np.cross(normal, np.eye(3)[np.abs(normal).argmin(axis=1)])
        u /= np.linalg.norm(u, axis=1, keepdims=True)
        v = np.cross(normal, u)
        square = reach * np.stack([u + v, v - u, -u - v, u - v], axis=1)
        return [(x, halved([0, 1, 2, 3])) for x in (middle - depth * normal)[:, None] + square]
