"""A free body during a frame: what the cloth and other solids do to it, and how it moves on."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._vectors import greater
from jaxsim.cloth import _rotations
from jaxsim.cloth._bodies import BodyState, CheckedBody
from jaxsim.cloth._contact.colliders.base import FAR, Instant, Obstacle
from jaxsim.cloth._contact.rules import ESCAPE_SPEED, coulomb_share, penetration
from jaxsim.cloth._kernels import vec

_SWEEPS = 16


class Rigid(NamedTuple):
    """A body between substeps. As for the cloth, small changes are kept apart from large values."""

    anchor: Array
    offset: Array
    first_velocity: Array
    gained: Array
    quaternion: Array
    momentum: Array  # angular

    @staticmethod
    def of(body: CheckedBody, state: BodyState) -> "Rigid":
        basis, still = _rotations.matrix(state.rotation), jnp.zeros_like(state.position)
        momentum = _rotations.applied(_turned(basis, body.inertia), state.angular_velocity)
        quaternion = _rotations.quaternion(state.rotation)
        return Rigid(state.position, still, state.velocity, still, quaternion, momentum)

    def accelerated(self, gravity: Array, drag: Array, dt: Array) -> "Rigid":
        """Drag is implicit."""
        step = dt / (1 + drag * dt)
        gained = self.gained + (gravity - drag * (self.first_velocity + self.gained)) * step
        return self._replace(gained=gained, momentum=self.momentum - self.momentum * (drag * step))

    def struck(self, body: CheckedBody, impulse: Array) -> "Rigid":
        """After a `(2, 3)` linear and angular impulse."""
        gained = self.gained + impulse[0] / body.mass
        return self._replace(gained=gained, momentum=self.momentum + impulse[1])


class Moving(NamedTuple):
    """A body at one instant."""

    body: CheckedBody
    rigid: Rigid
    basis: Array
    mobility: Array  # the inverse of its inertia, along the world's axes

    @staticmethod
    def of(body: CheckedBody, rigid: Rigid) -> "Moving":
        basis = _rotations.matrix_of_quaternion(rigid.quaternion)
        return Moving(body, rigid, basis, _turned(basis, body.inverse_inertia))

    @property
    def position(self) -> Array:
        return self.rigid.anchor + self.rigid.offset

    @property
    def velocity(self) -> Array:
        return self.rigid.first_velocity + self.rigid.gained

    @property
    def spin(self) -> Array:
        return _rotations.applied(self.mobility, self.rigid.momentum)

    def state(self) -> BodyState:
        rotation = _rotations.of_quaternion(self.rigid.quaternion)
        return BodyState(self.position, rotation, self.velocity, self.spin)

    def obstacle(self, tables: Any, frame_dt: Array) -> Obstacle:
        """At a progress of 0."""
        solid, origin = self.body.solid, self.body.solid.kind._origin
        change = jax.tree.map(jnp.zeros_like, solid.form)
        change |= {origin: self.velocity * frame_dt, "rotation": self.spin * frame_dt}
        solid = replace(solid, form=solid.form | {origin: self.position})
        return Obstacle(solid, change, self.basis, tables)

    def response(self, impulse: Array) -> Array:
        """The change of its velocity and its spin."""
        return jnp.stack(
            [impulse[0] / self.body.mass, _rotations.applied(self.mobility, impulse[1])]
        )

    def advanced(self, dt: Array) -> Rigid:
        def turned(by: Array) -> Array:
            return _rotations.product(_rotations.quaternion(by), self.rigid.quaternion)

        # The spin changes as the body turns. Taken halfway, it keeps the energy of a tumble.
        halfway = Moving.of(self.body, self.rigid._replace(quaternion=turned(self.spin * (dt / 2))))
        quaternion = turned(halfway.spin * dt)
        quaternion *= lax.rsqrt(jnp.sum(quaternion**2))
        offset = self.rigid.offset + self.velocity * dt
        return self.rigid._replace(offset=offset, quaternion=quaternion)


def wrench(arms: Array, pushes: Array) -> Array:
    """The `(2, 3)` sum and moment of `(3, k)` pushes."""
    return jnp.stack([pushes, jnp.cross(arms, pushes, axis=0)]).sum(axis=2)


def yielding(body: Moving, arms: Array, mass: Array, pushes: Array) -> Array:
    """The share of the cloth's `pushes` that is needed, since the body recoils from them too."""
    total = wrench(arms, pushes * mass[None])
    own, recoil = jnp.sum(mass[None] * pushes**2), jnp.sum(total * body.response(total))
    # Only the ratio matters, and its derivative would square a very small sum.
    unit = lax.stop_gradient(own + recoil)
    touches = unit > jnp.finfo(own.dtype).tiny ** 0.5
    own, recoil = (jnp.where(touches, x, 1) / jnp.where(touches, unit, 1) for x in (own, recoil))
    return jnp.where(touches, own / (own + recoil), 1)


def meet(
    body: Moving, obstacle: Obstacle, other: Moving | None, progress: Array, dt: Array, share: float
) -> tuple[Array, Array]:
    """The impulses on a body whose hull meets an obstacle, and on that, each about its origin.

    The obstacle is the `other` body, or else nothing moves it.
    """
    arms = _rotations.times(body.basis, body.body.hull.points.T)
    points = Instant(body.position[:, None] + arms, jnp.zeros_like(arms), progress)
    faces = obstacle.solid.kind._find(obstacle, points, lambda _: jnp.full_like(arms[0], FAR))
    distance, normal, travel = obstacle.touch(faces, points, share)
    normals = jnp.stack([jnp.broadcast_to(x, distance.shape) for x in normal])
    arms -= body.body.hull.radius * normals
    origin = obstacle.now(obstacle.solid.kind._origin, progress)
    levers, gap = arms + (body.position - origin)[:, None], distance - body.body.hull.radius
    free = _at(arms, jnp.stack([body.velocity, body.spin]))
    if travel is not None:
        free -= jnp.stack(travel) * (share / dt)

    each = [(body, arms)] + ([] if other is None else [(other, levers)])
    lightness = sum(1 / x.body.mass + jnp.trace(x.mobility) / 2 * (r * r).sum(0) for x, r in each)
    claims = greater(penetration(gap / dt, vec(free).dot(normal), ESCAPE_SPEED), 0)
    masses = claims / (jnp.sum(claims * lightness) + 1e-9 * lightness)
    friction = (body.body.solid.friction + obstacle.solid.friction) / 2

    def sweep(speeds: Array, _: None) -> tuple[Array, None]:
        """Projected Jacobi. An impulse is its point's share of the mass times one of `speeds`."""
        changes = (_at(r, x.response(wrench(r, speeds * masses[None]))) for x, r in each)
        velocity = vec(free + sum(changes) - speeds)
        rise = velocity.dot(normal)
        depth, slip = (
            greater(penetration(gap / dt, rise, ESCAPE_SPEED), 0),
            velocity - normal * rise,
        )
        undone = coulomb_share(slip, friction * depth, jnp.ones_like(dt))
        return jnp.stack(normal * depth - slip * undone), None

    impulses = lax.scan(sweep, jnp.zeros_like(free), length=_SWEEPS)[0] * masses[None]
    return wrench(arms, impulses), -wrench(levers, impulses)


def _at(arms: Array, twist: Array) -> Array:
    """The velocities of points, from a `(2, 3)` velocity and spin."""
    return twist[0][:, None] + jnp.cross(twist[1][:, None], arms, axis=0)


def _turned(basis: Array, tensor: Array) -> Array:
    return _rotations.times(_rotations.times(basis, tensor), basis.T)
