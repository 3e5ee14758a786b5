"""All that a cloth may touch during a frame, as the solvers use it: detect, push, and finish.

Its own layers push first, then the bodies, and the colliders last, so that nothing presses the
cloth into one of those.
"""

from functools import partial, reduce
from itertools import permutations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._vectors import greater
from jaxsim.cloth._bodies import BodyState, CheckedBody
from jaxsim.cloth._contact.colliders.base import Instant, Obstacle, axis, length_and_direction
from jaxsim.cloth._contact.pairs import Pairs, SelfContact, no_pairs, refresh
from jaxsim.cloth._contact.patches import Patches, find_patches, patch_push
from jaxsim.cloth._contact.projection import Push, press
from jaxsim.cloth._contact.rigid import Moving, Rigid, meet, wrench, yielding
from jaxsim.cloth._contact.rules import CUSHION, is_inside
from jaxsim.cloth._contact.self_contact import self_push
from jaxsim.cloth._contact.zones import keep_apart
from jaxsim.cloth._elasticity.system import System
from jaxsim.cloth._kernels import vec

# A solid is searched as far as a vertex would go at twice its speed and this much more, in m/s.
_SPURT = 2.0
_DRY_RUNS = 3


class Exchange(NamedTuple):
    """What the pushes of a frame's substeps have left."""

    bodies: tuple[Rigid, ...]
    last: tuple[Push, ...]  # of each source in the substep before, if there are several
    impulses: Array | None  # (colliders, 2, 3), linear and angular, if they are asked for
    forced: Array | None


class Candidates(NamedTuple):
    """What detection found. The tuples have an entry for each solid."""

    faces: tuple[Array | None, ...]  # if it has any, the nearest to each vertex
    patches: tuple[Patches | None, ...]
    pairs: Pairs | None


class Pushes(NamedTuple):
    """Of each source in one substep."""

    each: tuple[Push, ...]
    clearance: Array | None  # as `self_push` gives it


class Solid(NamedTuple):
    """A body or a collider as a substep starts."""

    obstacle: Obstacle
    instant: Instant
    body: Moving | None

    def arms(self) -> Array:
        """From its origin to the vertices."""
        anchor, start, progress = self.instant
        origin = self.obstacle.now(self.obstacle.solid.kind._origin, progress)
        return anchor - origin[:, None] + start


class Contacts(NamedTuple):
    obstacles: tuple[Obstacle, ...]
    bodies: tuple[tuple[CheckedBody, Any], ...]  # each with its tables
    layers: SelfContact | None
    patches: Array  # the corners of the cloth's edges and faces
    longest: Array  # of its edges
    softness: Array | None
    gravity: Array
    drag: Array
    frame_dt: Array
    smooth: bool  # whether it is for the smooth derivative
    sag: float  # how many thicknesses nearer than its corners a patch may come

    def first(
        self, anchor: Array, bodies: tuple[BodyState, ...], report: bool
    ) -> tuple[Pairs | None, Exchange]:
        """As a frame starts."""
        rigids = tuple(
            Rigid.of(x, state) for (x, _), state in zip(self.bodies, bodies, strict=True)
        )
        none, count = jnp.zeros_like(anchor), self._sources
        exchange = Exchange(
            rigids,
            (Push(none, none),) * (count if count > 1 else 0),
            jnp.zeros_like(anchor, shape=(len(self.obstacles), 2, 3)) if report else None,
            None if self.layers is None else jnp.zeros_like(anchor, jnp.int32, ()),
        )
        return None if self.layers is None else no_pairs(self.layers.features, anchor), exchange

    @property
    def _sources(self) -> int:
        return (self.layers is not None) + len(self.bodies) + len(self.obstacles)

    @property
    def dry_runs(self) -> int:
        """How many substeps that move nothing it takes to guess the friction as a frame starts."""
        return _DRY_RUNS * (self._sources > 1 and (self.layers is not None or bool(self.bodies)))

    def solids(self, exchange: Exchange, instant: Instant, dt: Array) -> tuple[Solid, ...]:
        """The bodies, which gravity and drag have acted on for `dt`, and then the colliders."""
        found, now = [], instant._replace(progress=jnp.zeros_like(instant.progress))
        for (body, tables), rigid in zip(self.bodies, exchange.bodies, strict=True):
            moving = Moving.of(body, rigid.accelerated(self.gravity, self.drag, dt))
            found.append(Solid(moving.obstacle(tables, self.frame_dt), now, moving))
        return (*found, *(Solid(obstacle, instant, None) for obstacle in self.obstacles))

    def find(
        self, solids: tuple[Solid, ...], pairs: Pairs | None, velocities: Array, span: Array
    ) -> Candidates:
        """What may touch within `span` seconds."""

        def reach(obstacle: Obstacle, travel: Array | None, more: Array | float = 0.0) -> Array:
            speed = jnp.linalg.norm(lax.stop_gradient(velocities), axis=0)
            speed = speed if travel is None else speed + travel / self.frame_dt
            hard = 2 * obstacle.solid.thickness + (2 * speed + _SPURT) * span + more
            return hard if self.softness is None else hard + CUSHION * self.softness

        faces, patches = [], []
        for obstacle, instant, _ in solids:
            kind = obstacle.solid.kind
            faces.append(
                kind._find(obstacle, instant, partial(reach, obstacle, more=2 * self.longest))
            )
            travel = lax.stop_gradient(obstacle.touch(faces[-1], instant).travel)
            within = reach(obstacle, travel and jnp.sqrt(travel.dot(travel)))
            search = partial(find_patches, obstacle, self.patches, faces[-1], instant, within)
            patches.append(search(self.sag) if kind._bounded else None)
        return Candidates(tuple(faces), tuple(patches), pairs)

    def detect(
        self,
        solids: tuple[Solid, ...],
        found: Candidates,
        instant: Instant,
        stride: Array,
        moves: Array,
    ) -> Candidates:
        """`found`, brought up to date for a substep by `stride`, if that `moves` anything."""
        each = zip(solids, found.faces, strict=True)
        faces = tuple(x.solid.kind._follow(x, faces, now) for (x, now, _), faces in each)
        if self.layers is None or found.pairs is None:
            return found._replace(faces=faces)
        pairs = found.pairs._replace(age=found.pairs.age + 1)
        pairs = refresh(pairs, self.layers, instant.anchor + instant.start, stride)
        pairs = pairs._replace(age=pairs.age - (~moves).astype(stride.dtype))
        return found._replace(faces=faces, pairs=pairs)

    def count_inside(
        self, solids: tuple[Solid, ...], found: Candidates, free: Array
    ) -> Array | None:
        if not solids:
            return None
        solids, softness = lax.stop_gradient((solids, self.softness))
        each = zip(solids, found.faces, strict=True)
        inside = (is_inside(x.touch(faces, now).distance, softness) for (x, now, _), faces in each)
        return jnp.sum(free & reduce(jnp.logical_or, inside), dtype=jnp.int32)

    def warm(self, exchange: Exchange, like: Array) -> Pushes:
        """A first guess: the friction of the substep before.

        Without it, a source would not know what those after it hold fast, and layers would creep.
        """
        frictions = [x.friction for x in exchange.last] or [jnp.zeros_like(like)] * self._sources
        clearance = None if self.layers is None else jnp.zeros_like(like, shape=())
        return Pushes(tuple(Push(x, x) for x in frictions), clearance)

    def project(
        self,
        system: System,
        solids: tuple[Solid, ...],
        found: Candidates,
        exchange: Exchange,
        instant: Instant,
        share: float,
        end: Array,
        pushes: Pushes,
    ) -> tuple[Array, Pushes]:
        """One Gauss-Seidel sweep, for a substep to the offsets `end` in the `share` of a frame.

        A source's push is its λ: each sweep takes the last one back and finds it anew.
        """
        (anchor, start, _), each, clearance = instant, list(pushes.each), None
        if self.layers is not None and found.pairs is not None:
            end -= each[0].move
            course = anchor + start, end - start, system.dt
            move, clearance = self_push(
                self.layers, found.pairs, system.inverse_mass, *course, self.smooth
            )
            end, each[0] = end + move, each[0]._replace(move=move)
        candidates = zip(solids, found.faces, found.patches, strict=True)
        for i, (solid, faces, patches) in enumerate(candidates, len(each) - len(solids)):
            others = [x.move for k, x in enumerate(exchange.last) if k != i and self.bodies]
            end -= each[i].move
            each[i] = self._push(system, solid, faces, patches, others, share, end)
            end += each[i].move
        return end, Pushes(tuple(each), clearance)

    def _push(
        self,
        system: System,
        solid: Solid,
        faces: Array | None,
        patches: Patches | None,
        others: list[Array],
        share: float,
        end: Array,
    ) -> Push:
        (obstacle, instant, body), dt, support = solid, system.dt, None
        if others:
            borne = vec(reduce(jnp.add, others) * (1 / dt))
            support = length_and_direction(borne, axis(0, dt))[0] * dt

        def free(push: Array) -> Array:
            return jnp.where(system.free[None], push, 0)

        pressed = jax.checkpoint(
            partial(press, share=share, smooth=self.smooth), prevent_cse=False
        )(obstacle, faces, self.softness, support, instant, end, dt)
        with_friction = partial(pressed.push, obstacle.solid.friction, self.softness, dt)
        push = Push(*map(free, with_friction()))
        if patches is not None:
            # Held vertices count with their own mass, or they would lever their neighbours away.
            mass = system.mass / lax.stop_gradient(system.mass).max()
            lightness = jnp.where(mass > 0, 1 / jnp.where(mass > 0, mass, 1), 0)
            more = patch_push(
                obstacle, patches, pressed.touch, self.softness, lightness, support, instant,
                end + push.move, dt, share, self.sag,
            )  # fmt: skip
            push = Push(*map(free, with_friction(more)))
        if body is not None:
            needed = yielding(body, solid.arms(), system.mass, push.move * (1 / dt))
            push = Push(*(x * needed for x in push))
        return push

    def finish(
        self,
        system: System,
        solids: tuple[Solid, ...],
        found: Candidates,
        exchange: Exchange,
        instant: Instant,
        share: float,
        moves: Array,
        end: Array,
        pushes: Pushes,
    ) -> tuple[Array, Candidates, Exchange]:
        """The end, with no layer through another. The solids feel the reactions."""
        dt, own = system.dt, pushes.each[len(pushes.each) - len(solids) :]
        if self.layers is not None and found.pairs is not None and pushes.clearance is not None:
            change, pairs, forced = keep_apart(
                self.layers, found.pairs, pushes.clearance, system.mass, system.free,
                instant.anchor + instant.start, end - instant.start, moves,
            )  # fmt: skip
            end, found = end + change, found._replace(pairs=pairs)
            exchange = exchange._replace(forced=greater(exchange.forced, forced))

        impulses = [
            wrench(solid.arms(), push.move * (system.mass[None] / -dt))
            for solid, push in zip(solids, own, strict=True)
        ]
        bodies = self._move_bodies(solids, impulses, dt, share)
        exchange = exchange._replace(bodies=bodies, last=pushes.each[: len(exchange.last)])
        if exchange.impulses is not None and self.obstacles:
            total = exchange.impulses + jnp.stack(impulses[len(bodies) :])
            exchange = exchange._replace(impulses=total)
        return end, found, exchange

    def _move_bodies(
        self, solids: tuple[Solid, ...], impulses: list[Array], dt: Array, share: float
    ) -> tuple[Rigid, ...]:
        """After the cloth's `impulses`, to which those on the colliders are added."""
        bodies = [x.body for x in solids if x.body is not None]

        def strike(i: int, impulse: Array) -> None:
            bodies[i] = bodies[i]._replace(rigid=bodies[i].rigid.struck(bodies[i].body, impulse))

        for i in range(len(bodies)):
            strike(i, impulses[i])
        for i, j in permutations(range(len(bodies)), 2):
            obstacle = bodies[j].obstacle(self.bodies[j][1], self.frame_dt)
            both = meet(bodies[i], obstacle, bodies[j], jnp.zeros_like(dt), dt, share)
            strike(i, both[0])
            strike(j, both[1])
        for j, (obstacle, instant, _) in enumerate(solids[len(bodies) :], len(bodies)):
            for i in range(len(bodies)):
                both = meet(bodies[i], obstacle, None, instant.progress, dt, share)
                strike(i, both[0])
                impulses[j] += both[1]
        return tuple(body.advanced(dt) for body in bodies)
