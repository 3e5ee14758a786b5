"""Newton's method for a cloth's resting shape, in float64.

Stiff cloth lies in a narrow, curved valley of its energy, with many saddles. So:

- Each step is one of implicit Euler from rest, and the time step grows while steps succeed.
- The stiffness matrix takes the stress that the last step aimed for, not the one it came to.
- Where that matrix is indefinite, a share of the compression is left out of it.
- A step is bent back into the valley by further solves with the same factor.
- Colliders are a barrier that first holds the cloth off, and then thins to nothing.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim.cloth._contact.barrier import FINEST_WIDTH, NearestFaces
from jaxsim.cloth._contact.rules import WEIGHT
from jaxsim.cloth._statics.energy import (
    Expansion,
    Statics,
    Stiffness,
    Stresses,
    contact_mass,
    expand,
    factorise,
    measure,
    solve,
    stress_changes,
)
from jaxsim.cloth._statics.line_search import Line, search

# At rest the unbalanced force is under this share of the load, and a step under as many edges.
_BALANCED, _STILL = 1e-7, 1e-5
# In 1/s²: the least inertia, which keeps a cloth that is free to slide or turn solvable.
_LEAST_INERTIA = 1e-3
# The least share of the compression that is left out, other than none.
_LEAST_BLEND = 1 / 64
# In edges: the barrier's first height, the most that a pin moves in a step, and a shake.
_WIDTH, _STRIDE, _SHAKE = 0.1, 0.5, 1e-3
# Cloth that has gone this many times its own size is falling away.
_LOST = 1e4


class Rest(NamedTuple):
    """Where the search ended."""

    positions: Array
    recent: NearestFaces
    stiffness: Stiffness
    inertia: Array  # the least that `stiffness` needs
    steps: Array
    converged: Array
    unbalanced: Array
    inside: Array


class _Search(NamedTuple):
    rest: Rest
    stresses: Stresses  # expected at the next step's end
    pushes: Array  # likewise, of the barrier
    inertia: Array  # 1 / dt²
    psd_blend: Array  # the share of the compression that is left out
    barrier_width: Array
    moves: Array  # how many steps have been accepted
    shaken: Array


def find_rest(statics: Statics, start: Array, edge: Array, max_steps: Array) -> Rest:
    """Descend from the positions `start`. `edge` is a typical edge's length."""
    travel = jnp.where(statics.free[None], 0, statics.targets - start)
    strides = jnp.clip(jnp.ceil(abs(travel).max() / (_STRIDE * edge)), 1, max_steps // 2 + 1)
    size = edge * np.sqrt(start.shape[1])

    def goes_on(now: _Search) -> Array:
        near = abs(now.rest.positions - start).max() < _LOST * size + abs(travel).max()
        return ~now.rest.converged & (now.rest.steps < max_steps) & near & (now.inertia < 1e20)

    def advance(now: _Search) -> _Search:
        left = jnp.maximum(1 - (now.moves + 1) / strides, 0)
        positions = jnp.where(
            statics.free[None], now.rest.positions, statics.targets - left * travel
        )
        return _step(statics, now._replace(rest=now.rest._replace(positions=positions)), edge, left)

    return lax.while_loop(goes_on, advance, _first(statics, start, edge)).rest


def _first(statics: Statics, start: Array, edge: Array) -> _Search:
    recent, zero = statics.barrier.no_faces(start.shape[1]), jnp.zeros_like(edge)
    gaps = jnp.zeros((statics.barrier.number, start.shape[1]), start.dtype)
    tables = [
        (element.strains, 3 * element.colouring.arity - 3, element.stiffness)
        for element in statics.elements
    ]
    stiffness = Stiffness(
        tuple(jnp.zeros((rows, rows, *like.shape), like.dtype) for _, rows, like in tables),
        jnp.zeros((3, *start.shape), start.dtype),
    )
    count, no = jnp.int32(0), jnp.asarray(False)
    return _Search(
        Rest(start, recent, stiffness, zero, count, no, zero + 1, count),
        tuple(jnp.zeros((strains, *like.shape), like.dtype) for strains, _, like in tables),
        gaps,
        inertia=WEIGHT / edge,
        psd_blend=zero,
        barrier_width=_WIDTH * edge if statics.barrier.obstacles else zero + FINEST_WIDTH,
        moves=count,
        shaken=no,
    )


def _step(statics: Statics, now: _Search, edge: Array, left: Array) -> _Search:
    """One step. The pins have the share `left` of their way still to go."""
    rest, free = now.rest, statics.free[None]
    shape = measure(statics, rest.positions, statics.barrier.nearest(rest.recent, rest.positions))
    local = expand(statics, shape, now.barrier_width, now.stresses, now.pushes, now.psd_blend)
    stiffest = _stiffest(statics, local)
    least = jnp.maximum(_LEAST_INERTIA, 1e-14 * stiffest.max())
    inertia = jnp.maximum(now.inertia, least)
    factor, definite = factorise(statics, local.stiffness, inertia)
    direction = solve(statics, factor, local.forces)

    load = abs(statics.loads).sum() + jnp.where(free, 0, abs(local.forces)).sum()
    rounding = 1e-15 * (edge + abs(shape.positions).max()) * jnp.sum(stiffest * statics.mass)
    unbalanced = jnp.where(free, abs(local.forces), 0).sum() / (
        load + rounding / _BALANCED + 1e-300
    )
    reach = abs(direction).max() / edge
    exact = (
        (now.psd_blend == 0)
        & (inertia == least)
        & (now.barrier_width <= FINEST_WIDTH)
        & (left == 0)
    )
    converged = definite & exact & (unbalanced < _BALANCED) & (reach < _STILL)

    # Derivatives need the stiffness exactly where the cloth rests, so a last step is not taken.
    line = Line(statics, shape, local, factor, direction, now.barrier_width)
    found = search(line, definite & ~converged)
    share, full = jnp.minimum(found.length, 1), found.length >= 1
    aimed = jax.tree.map(jnp.add, shape.stresses, stress_changes(statics, local, direction))
    closing = jnp.sum(shape.normals * direction[None], axis=1)
    stresses, pushes = jax.tree.map(
        lambda old, new: jnp.where(share > 0, old + share * (new - old), old),
        (now.stresses, now.pushes),
        (aimed, local.pushes - local.springs * closing),
    )

    step_growth = jnp.where(reach < 1e-3, 4, 1)
    eased = jnp.where(found.trusted, inertia / (4 * step_growth**2), inertia)
    psd_blend = jnp.where(
        now.psd_blend > step_growth * _LEAST_BLEND, now.psd_blend / (2 * step_growth), 0
    )
    thinner = full & (inertia < 1) & (now.psd_blend <= 1 / 16) & (reach < 0.1)
    after = _Search(
        Rest(
            found.positions,
            found.recent,
            local.stiffness,
            least,
            rest.steps + 1,
            converged,
            unbalanced,
            jnp.where(
                rest.steps == 0, statics.barrier.inside(shape.gaps, statics.free), rest.inside
            ),
        ),
        stresses,
        pushes,
        inertia=jnp.where(full, eased, inertia / jnp.maximum(share, 1e-3)),
        psd_blend=jnp.where(full, psd_blend, now.psd_blend),
        barrier_width=jnp.where(
            thinner, jnp.maximum(now.barrier_width / 10, FINEST_WIDTH), now.barrier_width
        ),
        moves=now.moves + (share > 0).astype(jnp.int32),
        shaken=now.shaken,
    )
    retry = _steadied(statics, after._replace(inertia=inertia, psd_blend=now.psd_blend), edge)
    return jax.tree.map(partial(jnp.where, definite), after, retry)


def _steadied(statics: Statics, now: _Search, edge: Array) -> _Search:
    """What to try after a matrix that was not positive definite."""
    # Flat or symmetric cloth would stay on a saddle for ever.
    shake = ~now.shaken | (now.rest.unbalanced < 10 * _BALANCED)
    noise = np.random.default_rng(0).uniform(-1, 1, now.rest.positions.shape)
    positions = now.rest.positions + jnp.where(shake & statics.free[None], _SHAKE * edge * noise, 0)
    return now._replace(
        rest=now.rest._replace(positions=positions),
        inertia=jnp.where(now.psd_blend == 1, 10 * now.inertia, now.inertia),
        psd_blend=jnp.clip(4 * now.psd_blend, _LEAST_BLEND, 1),
        shaken=jnp.asarray(True),
    )


def _stiffest(statics: Statics, local: Expansion) -> Array:
    """Roughly each free vertex's stiffness over its mass, which sets what rounding can resolve."""
    total = jnp.sum(contact_mass(statics) * local.springs, axis=0)
    for element, matrix in zip(statics.elements, local.stiffness.between_edges, strict=True):
        total += element.colouring.sum_at_vertices(abs(jnp.trace(matrix)))
    return jnp.where(statics.free, total / jnp.where(statics.free, statics.mass, 1), 0)
