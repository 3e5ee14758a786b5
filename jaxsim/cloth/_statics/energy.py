"""A cloth's potential energy, to second order, from the same strains that XPBD solves for."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim.cloth._contact.barrier import ContactBarrier, NearestFaces
from jaxsim.cloth._elasticity.element import Element, edges_of, from_first_corner
from jaxsim.cloth._model import to_columns
from jaxsim.cloth._statics import banded

#: One `(strains, colours, width)` array for each kind of element.
Stresses = tuple[Array, ...]


class Statics(NamedTuple):
    """A cloth and what loads it, in SI units and the solver's layout."""

    elements: tuple[Element, ...]
    mass: Array
    free: Array
    loads: Array
    barrier: ContactBarrier
    targets: Array  # where the vertices that are not free end up
    band: banded.Band


class Shape(NamedTuple):
    """The cloth at one set of positions."""

    positions: Array
    strains: Stresses
    stresses: Stresses
    energies: tuple[Array, ...]
    recent: NearestFaces
    gaps: Array
    normals: Array


class Slopes(NamedTuple):
    """One kind of element's derivatives by its edges, whose coordinates are the first axis."""

    strains: Array
    stresses: Array


class Stiffness(NamedTuple):
    between_edges: tuple[Array, ...]  # for each kind of element
    at_vertices: Array  # (3, 3, size), from the barrier


class Expansion(NamedTuple):
    """The energy about one `Shape`."""

    forces: Array
    slopes: tuple[Slopes, ...]
    pushes: Array  # of each wall, over the mass
    springs: Array  # how fast those fall with the gap
    stiffness: Stiffness


def measure(statics: Statics, positions: Array, recent: NearestFaces) -> Shape:
    each = [(element, edges_of(element.colouring, positions)) for element in statics.elements]
    strains, stresses = zip(*(_respond(*pair) for pair in each), strict=True)
    energies = tuple(element.evaluate(element.energy, edges) for element, edges in each)
    gaps = statics.barrier.gaps(recent, positions)
    return Shape(positions, strains, stresses, energies, recent, *gaps)


def energy_change(statics: Statics, before: Shape, after: Shape, barrier_width: Array) -> Array:
    """Summed by differences, which keeps the digits of a small change."""
    change = -jnp.sum(statics.loads * (after.positions - before.positions))
    for old, new in zip(before.energies, after.energies, strict=True):
        change += jnp.sum(materialize(new - old))
    old, new = (statics.barrier.energy(shape.gaps, barrier_width) for shape in (before, after))
    counted = statics.barrier.comparable(before.recent, after.recent, len(statics.free))
    return change + jnp.sum(jnp.where(counted, contact_mass(statics) * (new - old), 0))


def contact_mass(statics: Statics) -> Array:
    """Vertices that are held ignore colliders."""
    return jnp.where(statics.free, statics.mass, 0)[None]


def net_forces(
    statics: Statics, positions: Array, recent: NearestFaces, barrier_width: float
) -> Array:
    """The force on each vertex, from all but its holder."""

    def stored(positions: Array) -> tuple[Stresses, Stresses]:
        return measure(statics._replace(barrier=ContactBarrier((), None)), positions, ())[1:3]

    _, pull_back, stresses = jax.vjp(stored, positions, has_aux=True)
    gaps, normals = statics.barrier.gaps(recent, positions)
    pressed = contact_mass(statics) * statics.barrier.push(gaps, barrier_width)
    return statics.loads - pull_back(stresses)[0] + jnp.sum(pressed[:, None] * normals, axis=0)


def expand(
    statics: Statics,
    shape: Shape,
    barrier_width: Array,
    stresses: Stresses,
    pushes: Array,
    psd_blend: Array,
) -> Expansion:
    """The energy about `shape`, with the stiffness of cloth under these `stresses` and `pushes`.

    The share `psd_blend` of whatever could buckle it is left out.
    """
    barrier, mass, positions = statics.barrier, contact_mass(statics), shape.positions
    found = [
        _linearise(element, positions, stress + psd_blend * (element.tension(stress) - stress))
        for element, stress in zip(statics.elements, stresses, strict=True)
    ]
    slopes, between_edges = zip(*found, strict=True)
    pushing, springs = (
        barrier.push(shape.gaps, barrier_width),
        barrier.stiffness(shape.gaps, barrier_width, pushes),
    )

    def turning(unit: Array) -> Array:
        moves = jnp.broadcast_to(unit[:, None], positions.shape)
        return jax.jvp(lambda x: barrier.gaps(shape.recent, x)[1], (positions,), (moves,))[1]

    curvatures = jax.vmap(turning, out_axes=1)(jnp.eye(3, dtype=positions.dtype))
    pressing = jnp.where(springs > 0, jnp.maximum(pushes, 0) * (1 - psd_blend), 0)
    across = shape.normals[:, :, None] * shape.normals[:, None]
    at_vertices = (mass * springs)[:, None, None] * across
    at_vertices -= (mass * pressing)[:, None, None] * curvatures
    forces = statics.loads + _forces(statics, slopes, shape, shape.stresses, pushing)
    return Expansion(forces, slopes, pushing, springs, Stiffness(between_edges, at_vertices.sum(0)))


def stress_changes(statics: Statics, local: Expansion, moves: Array) -> Stresses:
    """To first order in the vertices' `moves`."""
    changes = []
    for element, slopes in zip(statics.elements, local.slopes, strict=True):
        edges = from_first_corner(element.colouring.corners(moves)).swapaxes(0, 1)
        changes.append(jnp.sum(slopes.stresses * edges[:, None], axis=0))
    return tuple(changes)


def second_order_residual(statics: Statics, local: Expansion, start: Shape, end: Shape) -> Array:
    """The force, at `start`, of the stress at `end` that `local` did not foresee."""
    moves = end.positions - start.positions
    foreseen = stress_changes(statics, local, moves)
    stresses = jax.tree.map(lambda a, b, c: b - a - c, start.stresses, end.stresses, foreseen)
    gaps = end.gaps - start.gaps - jnp.sum(start.normals * moves[None], axis=1)
    return _forces(statics, local.slopes, start, stresses, -local.springs * gaps)


def resisted(statics: Statics, stiffness: Stiffness, moves: Array) -> Array:
    """The stiffness matrix times `moves`."""
    total = jnp.sum(stiffness.at_vertices * moves[None], axis=1)
    for element, matrix in zip(statics.elements, stiffness.between_edges, strict=True):

        def edges(moves: Array, element: Element = element) -> Array:
            return from_first_corner(element.colouring.corners(moves)).swapaxes(0, 1)

        given, pull_back = jax.vjp(edges, moves)
        pulls = jnp.sum(matrix * given[None], axis=1)
        total += pull_back(jnp.where(element.colouring.active[None], pulls, 0))[0]
    return total


def factorise(statics: Statics, stiffness: Stiffness, inertia: Array) -> tuple[Array, Array]:
    """The free vertices' stiffness plus `inertia` times their mass, and whether it is definite."""
    count = len(statics.band.places)
    numbers = jnp.where(statics.free, jnp.arange(len(statics.free), dtype=jnp.int32), count)
    elements = [(numbers[None], stiffness.at_vertices.transpose(2, 0, 1)[:, None, None])]
    for element, matrix in zip(statics.elements, stiffness.between_edges, strict=True):
        tables, edges = element.colouring, element.colouring.arity - 1
        corners = numbers[tables.order].reshape(len(tables.order), tables.arity, -1)
        corners = jnp.where(tables.active[:, None], corners, count).swapaxes(0, 1)
        entries = matrix.reshape(3, edges, 3, edges, -1)
        for axis in (1, 3):  # each edge starts at the first corner
            entries = jnp.concatenate([-entries.sum(axis, keepdims=True), entries], axis)
        entries = materialize(entries).transpose(4, 1, 3, 0, 2)
        elements.append((corners.reshape(tables.arity, -1), entries))
    diagonal = jnp.where(statics.free, inertia * statics.mass, 1)[:count]
    return banded.factorise(statics.band, banded.add_up(statics.band, elements), diagonal)


def solve(statics: Statics, factor: Array, forces: Array) -> Array:
    """How the free vertices move under `forces`."""
    given = jnp.where(statics.free[None], forces, 0)[:, : len(statics.band.places)]
    return to_columns(banded.solve(statics.band, factor, given).T)


def _forces(
    statics: Statics, slopes: tuple[Slopes, ...], shape: Shape, stresses: Stresses, pushes: Array
) -> Array:
    total = jnp.sum((contact_mass(statics) * pushes)[:, None] * shape.normals, axis=0)
    for element, slope, stress in zip(statics.elements, slopes, stresses, strict=True):
        pulls = materialize(jnp.sum(slope.strains * stress[None], axis=1).swapaxes(0, 1))
        total -= jax.vjp(partial(edges_of, element.colouring), shape.positions)[1](pulls)[0]
    return total


def _linearise(element: Element, positions: Array, stress: Array) -> tuple[Slopes, Array]:
    """The slopes, and the stiffness between edges if the constraints bear `stress`."""
    edges = edges_of(element.colouring, positions)

    def respond(edges: Array) -> tuple[Array, Array, Array]:
        strains, pull_back, stresses = jax.vjp(partial(_respond, element), edges, has_aux=True)
        return strains, stresses, pull_back(stress)[0].swapaxes(0, 1)

    def along(unit: Array) -> tuple[Array, Array, Array]:
        return jax.jvp(respond, (edges,), (jnp.broadcast_to(unit[None, :, None], edges.shape),))[1]

    strains, stresses, turning = lax.map(along, jnp.eye(edges.shape[1], dtype=edges.dtype))
    stretching = sum(strains[:, None, i] * stresses[None, :, i] for i in range(element.strains))
    return Slopes(strains, stresses), turning + stretching


def _respond(element: Element, edges: Array) -> tuple[Array, Array]:
    strains, stresses = (
        x.reshape(len(edges), element.strains, -1).swapaxes(0, 1)
        for x in element.evaluate(element.strain_and_stress, edges)
    )
    return strains, stresses
