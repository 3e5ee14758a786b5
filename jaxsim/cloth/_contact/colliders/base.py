"""What a collider gives: its fields, its distance and its triangles.

Over a frame a collider turns at a steady rate about a fixed axis, and the rest of its form
changes linearly. `progress` runs from 0 to 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3, choose, greater
from jaxsim.cloth import _rotations
from jaxsim.cloth._fields import Field
from jaxsim.cloth._kernels import inverse_root, vec

ZERO = (0.0, 0.0, 0.0)
#: In m: the distance that stands for "no face is within reach".
FAR = 1e3
#: In m²: a vector shorter than this has no direction that float32 could differentiate.
POINT = 1e-18
#: A collider's pose and size: those of its fields that a control can change.
Form: TypeAlias = dict[str, Array]
#: Vertices and faces, on the host.
Triangles: TypeAlias = tuple[np.ndarray, np.ndarray]


class Instant(NamedTuple):
    """When a substep starts. The vertices are then at `anchor + start`."""

    anchor: Array
    start: Array
    progress: Array  # through the frame


class Touch(NamedTuple):
    """An obstacle as each vertex sees it."""

    distance: Array  # negative inside
    normal: Vec3
    travel: Vec3 | None  # of the surface, in a whole frame at its present velocity


class Hull(NamedTuple):
    """A collider as a body of even density, in its own frame."""

    centre: Array  # of mass
    spread: Array  # the mean of r rᵀ about the centre
    points: Array  # (k, 3) from the centre: balls about these are what meets other solids
    radius: Array

    @staticmethod
    def centred(variances: Array, points: Array, radius: Array | float = 0.0) -> "Hull":
        radius = jnp.asarray(radius, points.dtype)
        return Hull(jnp.zeros_like(variances), jnp.diag(variances), points, radius)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CheckedCollider:
    """A collider of any kind, with each value validated and made an array."""

    kind: type["Collider"] = field(metadata={"static": True})
    form: Form
    friction: Array
    thickness: Array
    faces: Array | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Obstacle:
    """A collider at a frame's start, and its change over the frame, which is None at rest."""

    solid: CheckedCollider
    change: Form | None  # for "rotation", the turn that follows the starting one
    basis: Array | None
    tables: Any  # from the kind's `_prepare`

    @staticmethod
    def of(solid: CheckedCollider, connectivity: Any, start: Form, end: Form | None) -> "Obstacle":
        """`solid` on its way from one form to another. `connectivity` is from `_connect`."""
        change = None
        if end is not None:
            change = {key: end[key] - start[key] for key in start}
            change["rotation"] = solid.kind._turn(start, end)
        basis = _rotations.matrix(start["rotation"]) if "rotation" in start else None
        tables = solid.kind._prepare(connectivity, start, change)
        return Obstacle(replace(solid, form=start), change, basis, tables)

    @staticmethod
    def at_rest(solid: CheckedCollider) -> "Obstacle":
        return Obstacle.of(solid, solid.kind._connect(solid), solid.form, None)

    def now(self, key: str, progress: Array) -> Array:
        start = self.solid.form[key]
        return start if self.change is None else start + progress * self.change[key]

    def touch(self, faces: Array | None, instant: Instant, share: float = 0.0) -> Touch:
        """From the vertices, in a substep that is the `share` of a frame."""
        return self.solid.kind._touch(self, faces, instant, share)

    def placement(self, instant: Instant) -> tuple[Vec3, Array]:
        """The vertices relative to the body's origin, and the matrix of its rotation."""
        assert self.basis is not None
        basis, moved, origin = self.basis, vec(instant.start), self.solid.kind._origin
        if self.change is not None:
            turn = _rotations.matrix(instant.progress * self.change["rotation"])
            basis = materialize(_rotations.times(turn, basis))
            moved -= vec(instant.progress * self.change[origin])
        return vec(instant.anchor) - vec(self.solid.form[origin]) + moved, basis

    def rigid_travel(self, arm: Vec3, share: float) -> Vec3:
        assert self.change is not None
        spin = vec(self.change["rotation"])
        swing = spin.cross(arm)
        # Along the substep's chord. The tangent would let held cloth spiral outward.
        return vec(self.change[self.solid.kind._origin]) + swing + spin.cross(swing) * (share / 2)


class Collider:
    """The base of every solid that cloth can touch."""

    friction: Any
    thickness: Any

    #: Its pose and size.
    _fields: ClassVar[Mapping[str, Field]]
    #: The field that it turns about.
    _origin: ClassVar[str] = "center"
    #: Whether it is anything but flat, and so has a far side, and can pass between vertices.
    _bounded: ClassVar[bool] = True

    def triangles(
        self,
        *,
        frames: int = 1,
        around: Numbers = ((-1, -1, -1), (1, 1, 1)),
        name: str = "collider",
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Its surface as vertices and faces, for drawing: one pair, or one for each frame.

        Args:
            frames: The length of the frame axis that its fields may have, as in a `Control`.
            around: Points under all of which a plane must reach.
            name: What to call it in an error.
        """
        self._check(name)
        form = {}
        for key, (label, each, value) in self._given(name).items():
            each.by_frame(label, value, shape := each.shape_for(value), frames, float)
            form[key] = np.asarray(value, np.float64).reshape(-1, *shape)
        return self._posed_triangles(form, np.reshape(around, (-1, 3)))

    def _given(self, name: str) -> dict[str, tuple[str, Field, Any]]:
        """Each field's label, declaration and value."""
        return {
            key: (f"{name}.{each.path or key}", each, attrgetter(each.path or key)(self))
            for key, each in self._fields.items()
        }

    def _check(self, name: str) -> None:
        """Refuse what no single field's declaration does."""

    def _faces(self) -> Array | None:
        """If it has any, the nearest to each vertex is tracked, by `_find` and `_follow`."""
        return None

    @staticmethod
    def _connect(solid: CheckedCollider) -> Any:
        """The part of its preparation that serves every frame."""

    @staticmethod
    def _prepare(connectivity: Any, start: Form, change: Form | None) -> Any:
        """Tables that serve every substep of a frame."""

    @staticmethod
    def _find(body: Obstacle, instant: Instant, reach: Callable[[Any], Array]) -> Array | None:
        """The face nearest to each vertex, within `reach(the surface's travel in a frame)`."""
        return None

    @staticmethod
    def _follow(body: Obstacle, faces: Array | None, instant: Instant) -> Array | None:
        """`_find`'s faces, kept up to date from one substep to the next."""
        return None

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        """Only a kind that gives this can be a `Body`."""
        raise NotImplementedError

    @staticmethod
    def _turn(start: Form, end: Form) -> Array:
        raise NotImplementedError

    @classmethod
    def _touch(cls, body: Obstacle, faces: Array | None, instant: Instant, share: float) -> Touch:
        raise NotImplementedError

    def _posed_triangles(self, form: dict[str, np.ndarray], around: np.ndarray) -> list[Triangles]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class RigidCollider(Collider):
    """A shape in a frame of its own. It gives `_fields`, `_distance` and `_triangles`."""

    rotation: Numbers = ZERO
    friction: ArrayLike = 0.5
    thickness: ArrayLike | None = None

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        """In its own frame, where the surface travels only as its size changes."""
        raise NotImplementedError

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        """In its own frame."""
        raise NotImplementedError

    @staticmethod
    def _turn(start: Form, end: Form) -> Array:
        return _rotations.between(start["rotation"], end["rotation"])

    @classmethod
    def _touch(cls, body: Obstacle, faces: Array | None, instant: Instant, share: float) -> Touch:
        arm, basis = body.placement(instant)
        local = materialize(rotated(basis.T, arm))
        distance, normal, growth = materialize(cls._distance(body, faces, local, instant.progress))
        travel = None if growth is None else body.rigid_travel(arm, share) + rotated(basis, growth)
        return materialize(Touch(distance, rotated(basis, normal), travel))

    def _posed_triangles(self, form: dict[str, np.ndarray], around: np.ndarray) -> list[Triangles]:
        from scipy.spatial.transform import Rotation

        places, turns = form.pop(self._origin), Rotation.from_rotvec(form.pop("rotation"))
        sizes = range(max(map(len, form.values())))
        shapes = [self._triangles({k: x[i % len(x)] for k, x in form.items()}) for i in sizes]
        posed = []
        for i in range(max(len(shapes), len(places), len(turns))):
            vertices, faces = shapes[i % len(shapes)]
            posed.append((turns[i % len(turns)].apply(vertices) + places[i % len(places)], faces))
        return posed


def checked_collider(name: str, collider: Any, thickness: Array) -> CheckedCollider:
    """`thickness` is the default, and sets the dtype."""
    if not isinstance(collider, Collider) or type(collider) is Collider:
        raise TypeError(
            f"{name} must be a collider, such as a PlaneCollider or a MeshCollider, but it is a "
            f"{type(collider).__name__}."
        )

    def number(key: str) -> Array:
        value = getattr(collider, key)
        return _checks.floats(
            f"{name}.{key}", value, (), dtype=thickness.dtype, sign="non-negative"
        )

    collider._check(name)
    form = {
        key: each.checked(label, value, each.shape_for(value), thickness.dtype)
        for key, (label, each, value) in collider._given(name).items()
    }
    gap = thickness if collider.thickness is None else number("thickness")
    return CheckedCollider(type(collider), form, number("friction"), gap, collider._faces())


def checked_forms(
    name: str, collider: Collider, solid: CheckedCollider, frames: int | None
) -> Form:
    """Where a control puts `solid`. With `frames`, each array gets an axis of that length or 1."""
    if not isinstance(collider, solid.kind):
        raise TypeError(
            f"{name} must be None or a {solid.kind.__name__}, like the world's collider in that "
            f"place, but it is a {type(collider).__name__}."
        )
    collider._check(name)
    return {
        key: each.by_frame(label, value, solid.form[key].shape, frames, solid.friction.dtype)
        for key, (label, each, value) in collider._given(name).items()
    }


def rotated(matrix: Array, vectors: Vec3) -> Vec3:
    return Vec3(*(vec(row).dot(vectors) for row in jnp.unstack(matrix)))


def length_and_direction(vectors: Vec3, otherwise: Vec3) -> tuple[Array, Vec3]:
    square = vectors.dot(vectors)
    over = inverse_root(greater(square, POINT))
    return square * over, choose(square > POINT, vectors * over, otherwise)


def axis(number: int, like: Array) -> Vec3:
    return vec(jnp.eye(3, dtype=like.dtype)[number])
