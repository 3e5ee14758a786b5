"""Edges and faces against colliders, which may be thinner or sharper than the cloth is fine.

A patch is a face, or an edge as the face (a, b, a). It has one contact, where it is nearest to the
collider. All that this asks of a collider is its distance, so it holds for every kind.

The normals at a patch's corners give a first guess, which is exact for a ball, a rod and a sharp
edge. Alternating projections between the collider and the patch refine it once a block, with
Nesterov's momentum. Each substep adds what that changed to its own guess, and takes one more.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._platform import sized
from jaxsim._spatial.closest import closest_parameters
from jaxsim._vectors import Vec3, combine, greater, lesser, rows_at
from jaxsim.cloth._contact.chunks import add_at, fold_chunks
from jaxsim.cloth._contact.colliders.base import FAR, Instant, Obstacle, Touch, length_and_direction
from jaxsim.cloth._contact.pairs import corner_columns
from jaxsim.cloth._contact.rules import braking, coulomb_share, hard_gap, softened, squeeze
from jaxsim.cloth._kernels import reciprocal, stacked, stage, stage_vectors, vec

#: In thicknesses: a patch may come this much nearer than its corners, so gentle curves need none.
SAG = 0.03
_FLAT = 1e-6  # a squared turn of the normal
# Within this share of a patch from its border, a contact gives way to that of the border.
_BORDER = 0.2
# In lengths of a patch: a collider is never taken to be nearer, so that it has a direction.
_NEAREST = 0.05
# A corner may bulge this many times as far as an arc with the same normals.
_SHARPEST = 4.0
_UNDER = 0.01  # of a patch's length
_PROJECTIONS = 8
# A patch that has lost a share x of the thickness leaves at `_ESCAPE_SPEED + _CRUSHED_SPEED · x²`.
_ESCAPE_SPEED, _CRUSHED_SPEED = 0.2, 2.5
_IDLE = 1e-9


class Patches(NamedTuple):
    """Those that may touch one obstacle during a block."""

    corners: Array  # (chunks, 3, chunk)
    length: Array
    shifts: Array  # of the corners' weights, from the first guess to the nearest point
    faces: Array | None  # (chunks, chunk): the nearest of a mesh's


def find_patches(
    body: Obstacle, corners: Array, faces: Array | None, instant: Instant, reach: Array, sag: float
) -> Patches:
    """Those toward which the obstacle bulges, within each vertex's `reach`."""
    touch = body.touch(faces, instant)
    table = materialize([*(instant.anchor + instant.start), touch.distance, *touch.normal, reach])
    listed, length = _listed(*lax.stop_gradient((body.solid.thickness, table)), corners, sag)
    chunks, _, size = listed.shape

    def search(found: tuple, index: Array, filled: Array) -> tuple:
        columns = corner_columns(table, listed[index])
        places, guess = [Vec3(*x[:3]) for x in columns], materialize(_first_guess(columns))
        far = jnp.where(filled, _length(places) + columns[0][7], 0)

        def nearest_face(point: Vec3) -> Array | None:
            return body.solid.kind._find(body, _at(point, instant), lambda _: far)

        def refine(carry: tuple, momentum: Array) -> tuple[tuple, Vec3]:
            now, before, faces = carry
            ahead = now + (now - before) * momentum
            faces = body.solid.kind._follow(body, faces, _at(combine(places, ahead), instant))
            weights, touch = _projected(body, faces, places, ahead, instant)
            under = touch.normal * (touch.distance + _UNDER * _length(places))
            return (weights, now, faces), combine(places, weights) - under

        momenta = jnp.asarray([k / (k + 3) for k in range(_PROJECTIONS)], guess.x.dtype)
        first = guess, guess, nearest_face(combine(places, guess))
        (weights, *_), feet = lax.scan(refine, first, momenta)
        # From above a mesh's corner all its faces are as near, and rounding would choose one.
        renewed = jnp.stack(weights - guess), nearest_face(Vec3(*(x[-1] for x in feet)))
        return jax.tree.map(lambda x, y: x.at[index].set(y), found, renewed)

    none = None if faces is None else jnp.full_like(listed[:, 0], -1)
    first = jnp.zeros_like(table[0], shape=listed.shape), none
    return Patches(listed, length, *fold_chunks(search, first, chunks, size, length))


def _listed(
    thickness: Array, table: list[Array], corners: Array, allowed: float
) -> tuple[Array, Array]:
    columns, count = corner_columns(table, corners), corners.shape[1]
    places, normals = [Vec3(*x[:3]) for x in columns], [Vec3(*x[4:7]) for x in columns]
    length, sag = _length(places), _sides(places, normals) / 16
    near = reduce(lesser, (x[3] - x[7] for x in columns)) < lesser(_SHARPEST * sag, length)
    # A corner that a mesh has let go may be on either side of its skin, and the patch with it.
    near &= reduce(greater, (x[3] for x in columns)) < FAR
    wanted = near & (sag > allowed / 2 * greater(thickness, length / 100))

    size = sized(cpu=min(count, max(256, count // 16)), accelerator=count)
    chunks, ends = -(-count // size), jnp.cumsum(wanted, dtype=jnp.int32)
    slots, every = jnp.where(wanted, ends - 1, chunks * size), jnp.arange(count, dtype=jnp.int32)
    order = jnp.zeros_like(ends, shape=chunks * size)
    order = order.at[slots].set(every, mode="drop", unique_indices=True)
    return jnp.stack([rows_at(x, order).reshape(chunks, size) for x in corners], axis=1), ends[-1]


def patch_push(
    body: Obstacle,
    patches: Patches,
    touch: Touch,
    softness: Array | None,
    lightness: Array,
    support: Array | None,
    instant: Instant,
    end: Array,
    dt: Array,
    share: float,
    sag: float,
) -> Array:
    """The correction for vertices on their way to `anchor + end`, which start with this `touch`."""
    fixed = [*(instant.anchor + instant.start), touch.distance, *touch.normal, lightness]
    fixed += [] if support is None else [support]
    fixed, before = materialize((fixed, vec(end - instant.start)))
    # A cushion holds only vertices, so it must not let a patch sink in as far as them.
    thickness = body.solid.thickness
    margin = (1 - sag) * thickness + greater(hard_gap(softness), -thickness / 2)

    def solve(moves: Vec3, index: Array, listed: Array) -> Vec3:
        corners, shifts, faces = materialize(
            jax.tree.map(lambda x: x[index], (patches.corners, patches.shifts, patches.faces))
        )
        columns = corner_columns([*fixed, *moves], corners)
        places = [Vec3(*x[:3]) for x in columns]
        guess = _first_guess(columns) + vec(shifts)
        faces = body.solid.kind._follow(body, faces, _at(combine(places, guess), instant))
        weights, nearest = _projected(body, faces, places, guess, instant, share)
        motion = combine([Vec3(*x[-3:]) for x in columns], weights)
        if nearest.travel is not None:
            motion -= nearest.travel * share
        (motion,), normal = stage_vectors(motion), nearest.normal

        rise, gap = motion.dot(normal), nearest.distance - margin
        crushed = lesser(greater(-gap, 0) * reciprocal(margin + _IDLE), 1) ** 2
        escape = (_ESCAPE_SPEED + _CRUSHED_SPEED * crushed) * dt
        depth = braking(softened(gap), rise, escape, margin, dt, late=2)
        if support is not None:
            depth += squeeze(gap, rise, weights.dot(Vec3(*(x[8] for x in columns))), dt)
        depth, rise = stage(
            jnp.where(listed & (depth > 0), depth * _fade(places, weights, nearest), 0), rise
        )

        flat, claim = corners.ravel(), depth * (1 / dt)
        claims = materialize(jnp.concatenate([w * claim for w in weights]))
        loads = jnp.split(
            materialize(rows_at(add_at(jnp.zeros_like(moves.x), flat, claims), flat)), 3
        )
        shares = stage(*(w * x[7] for w, x in zip(weights, columns, strict=True)))
        mass = claim * reciprocal(Vec3(*shares).dot(Vec3(*loads)) + _IDLE)

        (slip,) = stage_vectors(motion - normal * rise)
        mass, undone = materialize((mass, coulomb_share(slip, body.solid.friction * depth, dt)))
        (impulse,) = stage_vectors((normal * depth - slip * undone) * mass)
        pushes = materialize([jnp.concatenate([axis * x for x in shares]) for axis in impulse])
        return Vec3(*(add_at(axis, flat, x) for axis, x in zip(moves, pushes, strict=True)))

    chunks, _, size = patches.corners.shape
    return materialize(stacked(fold_chunks(solve, before, chunks, size, patches.length) - before))


def _projected(
    body: Obstacle,
    faces: Array | None,
    places: Sequence[Vec3],
    weights: Vec3,
    instant: Instant,
    share: float = 0.0,
) -> tuple[Vec3, Touch]:
    """From a point of each patch to the obstacle's nearest, and back to the patch's nearest."""
    (point,) = stage_vectors(combine(places, weights))
    distance, normal, travel = body.touch(faces, _at(point, instant), share)
    lever = materialize(greater(distance, _NEAREST * _length(places)))
    weights, offset = _nearest([x - point + normal * lever for x in places])
    apart, normal = length_and_direction(offset, normal)
    return weights, materialize(Touch(apart - lever + distance, normal, travel))


def _fade(places: Sequence[Vec3], weights: Vec3, touch: Touch) -> Array:
    """How fully a contact counts."""
    a, b, c = (_ramp(w / _BORDER) for w in weights)
    is_edge = (places[2] - places[0]).size() == 0
    # From within a solid there is no telling which way is out, and its vertices lead the way.
    outside = _ramp(2 + touch.distance / (_NEAREST * _length(places)))
    return materialize(a * b * jnp.where(is_edge, 1, c) * outside)


def _first_guess(columns: Sequence[list]) -> Vec3:
    """The nearest point if the surface has one radius of curvature, which the corners tell."""
    distances, normals = [x[3] for x in columns], [Vec3(*x[4:7]) for x in columns]
    feet = [Vec3(*x[:3]) - n * x[3] for x, n in zip(columns, normals, strict=True)]
    radius = greater(_sides(feet, normals) * reciprocal(_sides(normals, normals) + _FLAT), 0)
    radius = materialize(radius)
    return _nearest([n * (d + radius) for n, d in zip(normals, distances, strict=True)])[0]


def _nearest(corners: Sequence[Vec3]) -> tuple[Vec3, Vec3]:
    """The weights of a patch's point that is nearest to the origin, and that point."""
    p, u, v = stage_vectors(corners[0], corners[1] - corners[0], corners[2] - corners[0])
    products = stage(u.dot(u), u.dot(v), v.dot(v), p.dot(u), p.dot(v))
    s, t = materialize(closest_parameters(*products))
    return Vec3(1 - s - t, s, t), stage_vectors(p + u * s + v * t)[0]


def _ramp(x: Array) -> Array:
    x = lesser(greater(x, 0), 1)
    return x * x * (3 - 2 * x)


def _sides(one: Sequence[Vec3], other: Sequence[Vec3]) -> Array:
    """The sum over a patch's sides of how both change along each."""
    return reduce(jnp.add, ((one[k] - one[k - 1]).dot(other[k] - other[k - 1]) for k in range(3)))


def _length(places: Sequence[Vec3]) -> Array:
    """That of an edge, and about that of a face's longest."""
    return jnp.sqrt(_sides(places, places) / 2 + 1e-18)


def _at(points: Vec3, instant: Instant) -> Instant:
    return Instant(stacked(points), jnp.zeros_like(instant.start[:, :1]), instant.progress)
