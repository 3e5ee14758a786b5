"""Free rigid bodies, as a user describes them."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim.cloth import _rotations
from jaxsim.cloth._contact.colliders.base import (
    ZERO,
    CheckedCollider,
    Collider,
    Hull,
    checked_collider,
)
from jaxsim.cloth._fields import shape_of


@register_distinct
@dataclass(frozen=True)
class BodyState:
    """Where a body is and how it moves, along the world's axes.

    Attributes:
        position: Of its centre of mass, in m.
        rotation: The axis times the angle in radians.
        velocity: Of its centre of mass, in m/s.
        angular_velocity: In rad/s.
    """

    position: Array
    rotation: Array
    velocity: Array
    angular_velocity: Array


@register_distinct
@dataclass(frozen=True)
class Body:
    """A rigid solid that gravity, the cloth and other solids move.

    Attributes:
        collider: Its shape, surface and starting pose. It cannot be a plane or a grid.
        mass: In kg.
        inertia: About its centre of mass and along the collider's own axes, in kg·m²: three
            principal moments, or a 3 × 3 matrix. None is that of an even density.
        velocity: At the start, in m/s.
        angular_velocity: At the start, in rad/s.
    """

    collider: Collider
    mass: ArrayLike
    _: KW_ONLY
    inertia: Numbers | None = None
    velocity: Numbers = ZERO
    angular_velocity: Numbers = ZERO

    def collider_at(self, state: BodyState) -> Collider:
        """Its collider in the pose of `state`. One of `Trajectory.bodies` gives a pose a frame."""
        solid = checked_collider(
            "collider", self.collider, jnp.zeros_like(state.position, shape=())
        )
        centre = solid.kind._hull(solid).centre

        def origin(position: Array, rotation: Array) -> Array:
            return position - _rotations.applied(_rotations.matrix(rotation), centre)

        places = jnp.vectorize(origin, signature="(3),(3)->(3)")(state.position, state.rotation)
        pose = {solid.kind._origin: places, "rotation": state.rotation}
        return replace(self.collider, **pose)  # type: ignore[type-var]


class CheckedBody(NamedTuple):
    """A `Body` with each value validated, and with its centre of mass as its origin."""

    solid: CheckedCollider
    hull: Hull
    mass: Array
    inertia: Array
    inverse_inertia: Array
    start: BodyState


def checked_body(name: str, body: Any, thickness: Array) -> CheckedBody:
    """`thickness` is its collider's default, and sets the dtype."""
    _checks.expect(name, body, Body, "Body(collider, mass)")
    solid, dtype = checked_collider(f"{name}.collider", body.collider, thickness), thickness.dtype
    if solid.kind._hull is Collider._hull:
        raise TypeError(
            f"{name}.collider cannot be a {solid.kind.__name__}. A body is a sphere, a capsule, a "
            "cylinder, a box or a mesh."
        )
    mass = _checks.floats(f"{name}.mass", body.mass, (), dtype=dtype, sign="positive")
    hull, form = solid.kind._hull(solid), solid.form
    if body.inertia is None:
        inertia = mass * (jnp.trace(hull.spread) * jnp.eye(3, dtype=dtype) - hull.spread)
    else:
        inertia = _checked_inertia(f"{name}.inertia", body.inertia, dtype)
    shift = _rotations.applied(_rotations.matrix(form["rotation"]), hull.centre)
    start = BodyState(
        form[solid.kind._origin] + shift,
        form["rotation"],
        _checks.floats(f"{name}.velocity", body.velocity, (3,), dtype=dtype),
        _checks.floats(f"{name}.angular_velocity", body.angular_velocity, (3,), dtype=dtype),
    )
    if "vertices" in form:
        solid = replace(solid, form=form | {"vertices": hull.points})
    return CheckedBody(solid, hull, mass, inertia, _inverse(inertia), start)


def checked_body_states(
    states: Any, bodies: tuple[CheckedBody, ...], dtype: Any
) -> tuple[BodyState, ...] | None:
    """A state's own, or else those that the bodies start with."""
    if states is None:
        return tuple(body.start for body in bodies) or None
    if len(states) != len(bodies):
        raise ValueError(
            f"state.bodies has {len(states)} bodies, but the world has {len(bodies)}. To start "
            "from this world's, use dataclasses.replace(state, bodies=None)."
        )

    def checked(name: str, state: BodyState) -> BodyState:
        _checks.expect(name, state, BodyState, "initial_state(model, world=world)")
        return BodyState(
            **{
                key: _checks.floats(f"{name}.{key}", value, (3,), dtype=dtype, any_values=True)
                for key, value in vars(state).items()
            }
        )

    return tuple(checked(f"state.bodies[{i}]", state) for i, state in enumerate(states))


def _checked_inertia(name: str, given: Any, dtype: Any) -> Array:
    if len(shape_of(given)) < 2:
        return jnp.diag(_checks.floats(name, given, (3,), dtype=dtype, sign="positive"))
    matrix = _checks.floats(name, given, (3, 3), dtype=dtype)
    if not _checks.is_traced(given):
        known = np.asarray(jax.device_get(given), np.float64)
        symmetric = np.allclose(known, known.T, atol=1e-6 * abs(known).max())
        if not symmetric or np.linalg.eigvalsh(known).min() <= 0:
            raise ValueError(f"{name} must be symmetric and positive definite, but it is {given}.")
    return matrix


def _inverse(matrix: Array) -> Array:
    """By cofactors, at a scale where their products do not underflow."""
    size = jnp.trace(matrix)
    rows = matrix / size
    cofactors = jnp.cross(jnp.roll(rows, -1, axis=0), jnp.roll(rows, -2, axis=0))
    return cofactors.T / (jnp.sum(rows[0] * cofactors[0]) * size)
