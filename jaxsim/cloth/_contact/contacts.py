"""All that a cloth may touch during a frame, as the solvers use it: detect, then push."""

from functools import partial, reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsim.cloth._contact.colliders.base import Instant, Obstacle
from jaxsim.cloth._contact.pairs import Pairs, refresh
from jaxsim.cloth._contact.projection import collider_push
from jaxsim.cloth._contact.rules import CUSHION, is_inside
from jaxsim.cloth._contact.self_contact import SelfContact, self_push
from jaxsim.cloth._elasticity.system import System

# A mesh is searched as far as a vertex would go at twice its speed and this much more, in m/s.
_SPURT = 2.0


class Candidates(NamedTuple):
    """What detection found."""

    faces: tuple[Array | None, ...]  # of each obstacle that has any, the nearest to each vertex
    pairs: Pairs | None


class Contacts(NamedTuple):
    obstacles: tuple[Obstacle, ...]
    softness: Array | None
    layers: SelfContact | None

    def find_faces(
        self, instant: Instant, velocities: Array, span: Array, frame_dt: Array
    ) -> tuple[Array | None, ...]:
        """The faces that the vertices may touch within `span` seconds."""

        def reach(body: Obstacle, travel: Array | None) -> Array:
            speed = jnp.linalg.norm(velocities, axis=0)
            speed = speed if travel is None else speed + travel / frame_dt
            hard = 2 * body.solid.thickness + (2 * speed + _SPURT) * span
            return hard if self.softness is None else hard + CUSHION * self.softness

        return tuple(x.solid.kind._find(x, instant, partial(reach, x)) for x in self.obstacles)

    def detect(
        self, found: Candidates, instant: Instant, stride: Array, moves: Array
    ) -> Candidates:
        """`found`, brought up to date for a substep by `stride`, if that `moves` anything."""
        each = zip(self.obstacles, found.faces, strict=True)
        faces = tuple(body.solid.kind._follow(body, faces, instant) for body, faces in each)
        if self.layers is None or found.pairs is None:
            return Candidates(faces, None)
        positions = instant.anchor + instant.start
        return Candidates(faces, refresh(found.pairs, *self.layers[:3], positions, stride, moves))

    def count_inside(self, found: Candidates, instant: Instant, free: Array) -> Array | None:
        if not self.obstacles:
            return None
        obstacles, softness, instant = lax.stop_gradient((self.obstacles, self.softness, instant))
        each = zip(obstacles, found.faces, strict=True)
        inside = (is_inside(body.touch(faces, instant).distance, softness) for body, faces in each)
        return jnp.sum(free & reduce(jnp.logical_or, inside), dtype=jnp.int32)

    def no_pushes(self, like: Array) -> tuple[Array, ...]:
        return (jnp.zeros_like(like),) * (len(self.obstacles) + (self.layers is not None))

    def project(
        self,
        system: System,
        found: Candidates,
        instant: Instant,
        share: float,
        end: Array,
        pushes: tuple[Array, ...],
    ) -> tuple[Array, tuple[Array, ...]]:
        """One Gauss-Seidel sweep, for a substep to the offsets `end` in the `share` of a frame.

        A contact's push is its λ: each sweep takes the last one back and finds it anew.
        """
        anchor, start, _ = instant

        def off_itself(layers: SelfContact, pairs: Pairs, end: Array) -> Array:
            return self_push(
                layers, pairs, system.inverse_mass, anchor + start, end - start, system.dt
            )

        def off_obstacle(body: Obstacle, faces: Array | None, end: Array) -> Array:
            push = collider_push(body, faces, self.softness, instant, end, system.dt, share)
            return jnp.where(system.free[None], push, 0)

        # Colliders go last, so that other layers cannot press the cloth into them.
        each = [partial(off_obstacle, *x) for x in zip(self.obstacles, found.faces, strict=True)]
        if self.layers is not None and found.pairs is not None:
            each.insert(0, partial(off_itself, self.layers, found.pairs))
        renewed = []
        for contact, push in zip(each, pushes, strict=True):
            end -= push
            renewed.append(contact(end))
            end += renewed[-1]
        return end, tuple(renewed)
