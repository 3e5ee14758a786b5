"""Cloth against itself: each listed pair is kept a thickness apart, with Coulomb friction.

Pairs change too often to be coloured, so a chunk of them is solved at once. To keep their sum from
overshooting, each vertex's mass is split among its pairs in proportion to their depths. That is
exact for a lone pair, continuous as pairs come and go, and conserves momentum.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._activity import any_active
from jaxsim._fusion import materialize
from jaxsim._platform import sized
from jaxsim._vectors import Vec3, greater, rows_at
from jaxsim.cloth._contact.features import Features
from jaxsim.cloth._contact.pairs import PARTS, Pairs, closest, corner_columns
from jaxsim.cloth._contact.rules import coulomb_share, penetration
from jaxsim.cloth._kernels import inverse_root, reciprocal, stage, stage_vectors, vec

# Layers that are too close part at this speed, in m/s.
_ESCAPE_SPEED = 0.2
# A pair that has lost a share x of the thickness parts x² times this faster, and claims
# `1 + _PRIORITY · x²` times the mass. Otherwise a steady load would ratchet it through.
_CRUSHED_SPEED, _PRIORITY = 2.5, 30.0
# In m²: a pair that is this close has no side to be pushed to.
_COINCIDENT = 1e-16
# Added to a pair's share of speed, in m/s, so that one that does not touch has a derivative.
_IDLE = 1e-9


class SelfContact(NamedTuple):
    """How a cloth meets itself."""

    features: Features
    rest: Array
    thickness: Array
    friction: Array


def self_push(
    layers: SelfContact,
    pairs: Pairs,
    inverse_mass: Array,
    positions: Array,
    motion: Array,
    dt: Array,
) -> Array:
    """The correction for vertices that move from `positions` by `motion`."""
    # Only the ratios of the masses matter.
    lightness = inverse_mass / greater(lax.stop_gradient(inverse_mass).max(), 1e-30)
    fixed, before = materialize(([*positions, lightness], vec(motion)))
    chunks, _, size = pairs.rows.shape

    def chunk(moves: Vec3, index: Array) -> Vec3:
        rows = materialize(lax.dynamic_index_in_dim(pairs.rows, index, keepdims=False))
        listed = index * size + jnp.arange(size, dtype=jnp.int32) < pairs.length
        return _solve(layers, rows, listed, fixed, moves, dt)

    # The time goes with the number of pairs, and not with the room for them.
    def where_listed(solve: Callable[[Vec3, Array], Vec3], moves: Vec3, indices: Array) -> Vec3:
        @partial(jax.checkpoint, prevent_cse=False)
        def visit(moves: Vec3, index: Array) -> tuple[Vec3, None]:
            wanted = any_active(index * size < pairs.length)
            return lax.cond(wanted, solve, lambda moves, _: moves, moves, index), None

        return lax.scan(visit, moves, indices)[0]

    # Each test is a round trip from an accelerator to the host, so there one skips many chunks.
    group = sized(cpu=1, accelerator=math.isqrt(chunks))

    def grouped(moves: Vec3, first: Array) -> Vec3:
        return where_listed(chunk, moves, first + jnp.arange(group, dtype=jnp.int32))

    firsts = jnp.arange(0, chunks, group, dtype=jnp.int32)
    after = where_listed(grouped if group > 1 else chunk, before, firsts)
    return materialize(jnp.stack(after - before))


def _solve(
    layers: SelfContact, rows: Array, listed: Array, fixed: list[Array], moves: Vec3, dt: Array
) -> Vec3:
    vertices, code = materialize((rows[:4], rows[4]))
    corners = corner_columns([*fixed, *moves], vertices)
    offset, weights = closest([Vec3(*x[:3]) for x in corners], code & 1 == 1)
    weights = stage(*weights)
    steps = (Vec3(*x[4:]) * w for x, w in zip(corners, weights, strict=True))
    square = offset.dot(offset)
    over = materialize(inverse_root(greater(square, _COINCIDENT)))
    motion, normal = stage_vectors(reduce(Vec3.__add__, steps), offset * over)

    rise = motion.dot(normal)
    gap = square * over - layers.thickness * ((code >> 1).astype(over.dtype) / PARTS)
    crushed = (greater(-gap, 0) * reciprocal(layers.thickness)) ** 2
    depth = penetration(gap, rise, (_ESCAPE_SPEED + _CRUSHED_SPEED * crushed) * dt)
    depth = jnp.where(listed & (depth > 0) & (square > _COINCIDENT), depth, 0)
    depth, rise, claim = stage(depth, rise, depth * (1 / dt) * (1 + _PRIORITY * crushed))

    flat = vertices.ravel()
    claims = materialize(jnp.concatenate([abs(w) * claim for w in weights]))
    totals = _add_at(jnp.zeros_like(moves.x), flat, claims)
    loads = jnp.split(materialize(rows_at(totals, flat)), 4)
    lightness = [x[3] for x in corners]
    inertia = sum(abs(w) * x * load for w, x, load in zip(weights, lightness, loads, strict=True))
    mass = claim * reciprocal(inertia + _IDLE)

    (slip,) = stage_vectors(motion - normal * rise)
    mass, undone = materialize((mass, coulomb_share(slip, layers.friction * depth, dt)))
    (impulse,) = stage_vectors((normal * depth - slip * undone) * mass)
    pushes = [impulse * (w * x) for w, x in zip(weights, lightness, strict=True)]
    pushed = materialize([jnp.concatenate(axis) for axis in zip(*pushes, strict=True)])
    return Vec3(*(_add_at(axis, flat, push) for axis, push in zip(moves, pushed, strict=True)))


def _add_at(table: Array, index: Array, values: Array) -> Array:
    return table.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
