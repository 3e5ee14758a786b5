"""The global solver: explicit forces, and enough inertia between neighbours to keep them stable.

This is selective mass scaling (Olovsson, Simonsson and Unosson, 2005). A triangle that is too stiff
for the step gets the kinetic energy `β |∇v|² / 2` besides its corners' own. That slows short waves,
and leaves momentum, free fall and every resting shape as they are. The mass matrix is the same for
x, y and z and does not change as the cloth moves, so it is factorised once.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim.cloth import _cyclic
from jaxsim.cloth._explicit import Bank
from jaxsim.cloth._materials import Fabric, Material
from jaxsim.cloth._membrane import MembraneConstraints
from jaxsim.cloth._model import Model, to_columns
from jaxsim.cloth._permute import permute
from jaxsim.cloth._system import System
from jaxsim.cloth._vectors import Vec, pack

#: Cloth may stiffen by this factor, as it does at 20% of strain, before it has to be softened.
HEADROOM = 1.6
#: The most vertices times the matrix's half bandwidth. Each takes about 50 bytes.
MOST_ENTRIES = 2**26


def check_fit(model: Model, material: Material, *, colliders: bool = False) -> None:
    """Refuse what the global solver cannot simulate."""
    count, reach = len(model.rest_positions), model._tables.band.reach
    if not isinstance(material, Fabric):
        trouble = "takes a Fabric, but the material is Springs"
    elif colliders:
        trouble = "has no contact, but the world has colliders"
    elif model.max_contacts:
        trouble = "has no contact, but the model was built with self_collision=True"
    elif count * reach > MOST_ENTRIES:
        trouble = (
            f"takes up to {MOST_ENTRIES:,} vertices times vertices across, but the mesh has "
            f"{count:,} and is {reach:,} across"
        )
    else:
        return
    raise ValueError(f'solver="global" {trouble}. Use "xpbd" or "explicit".')


class Jolt(NamedTuple):
    """Pins and grippers take up a frame's speed in its first substep."""

    lag: Array  # their velocities before it, less those after
    impulse: Array  # what the added inertia passes on to their neighbours


class Inertia(NamedTuple):
    """The mass matrix, per unit of density."""

    stretch: Bank
    metric: Array  # (3, slots): the entries 11, 12 and 22 of each triangle's form on its two edges
    lumped: Array
    free: Array
    places: Array  # of each vertex in the band's order
    order: Array  # the inverse of `places`, as (blocks, width)
    levels: tuple[_cyclic.Level, ...]

    @staticmethod
    def of(model: Model, system: System, stretch: Bank, betas: Array) -> "Inertia":
        one, other = _gradients(stretch)
        metric = materialize(
            jnp.stack([one.dot(one), one.dot(other), other.dot(other)]) * betas[None]
        )
        band, size = model._tables.band, len(system.free)
        places = jnp.concatenate([band.places, jnp.arange(len(band.places), size, dtype=jnp.int32)])
        blocks = -(-len(band.places) // band.reach)
        order = jnp.full(blocks * band.reach, size, jnp.int32)
        order = order.at[places].set(
            jnp.arange(size, dtype=jnp.int32), mode="drop", unique_indices=True
        )
        lumped = jnp.where(system.free, system.lumped, 1)
        inertia = Inertia(
            stretch, metric, lumped, system.free, places, order.reshape(blocks, -1), ()
        )
        return inertia._replace(levels=_cyclic.reduce(*lax.stop_gradient(inertia)._blocks()))

    def added(self, velocities: Array) -> Array:
        """The momentum that the triangles add at each vertex."""
        (a, b, c), (one, other) = self.metric, self.stretch.vectors(self.stretch.edges(velocities))
        one, other = one * a + other * b, one * b + other * c
        return self.stretch.at_vertices(pack((one + other) * -1.0, one, other))

    def jolt(self, lag: Array) -> Jolt:
        return Jolt(lag, self.added(lag))

    def eased(self, change: Array, impulse: Array) -> Array:
        """The change of velocity for a push that would give `change` to the vertices' own mass."""
        free, lumped = self.free[None], self.lumped[None]

        def momentum(velocities: Array) -> Array:
            return lumped * velocities + jnp.where(free, self.added(free * velocities), 0)

        push = jnp.where(free, lumped * change + impulse, 0)
        return lax.custom_linear_solve(momentum, push, lambda _, x: self._solve(x), symmetric=True)

    def _solve(self, momenta: Array) -> Array:
        given = materialize(momenta).at[:, self.order].get(mode="fill", fill_value=0)
        found = materialize(_cyclic.solve(self.levels, materialize(given.swapaxes(0, 1))))
        rows = found.swapaxes(0, 1).reshape(3, -1)
        return materialize(rows.at[:, self.places].get(mode="fill", fill_value=0))

    def _blocks(self) -> tuple[Array, Array]:
        """The matrix's diagonal blocks, and those below them. A held vertex is coupled to none."""
        (blocks, width), (a, b, c) = self.order.shape, self.metric
        corners = self.stretch.corners.reshape(3, -1)
        ends = jnp.stack([corners.ravel(), jnp.roll(corners, -1, axis=0).ravel()])
        springs = jnp.concatenate([a + b, -b, b + c])
        own = self.lumped.at[ends].add(jnp.where(self.free[ends], springs[None], 0))
        # Rounding must not leave the matrix with less than no mass.
        own *= 1 + jnp.finfo(own.dtype).eps
        own = own.at[self.order].get(mode="fill", fill_value=1)

        row, column = self.places[ends].max(axis=0), self.places[ends].min(axis=0)
        first = column // width * width
        kept = self.free[ends].all(axis=0) & (row - first < 2 * width)
        index = jnp.where(kept, (first + row) * width + column - first, 2 * blocks * width**2)
        lower = jnp.zeros(2 * blocks * width**2, own.dtype).at[index].add(-springs, mode="drop")
        inside, below = jnp.unstack(lower.reshape(blocks, 2, width, width), axis=1)
        return inside + inside.mT + own[:, None] * jnp.eye(width, dtype=own.dtype)[None], below


def weighted(
    model: Model, banks: Sequence[Bank], block: int | Array
) -> tuple[tuple[Bank, ...], Array]:
    """The banks, told what load they may bear, and the β of each triangle that lets them.

    Hinges take one step in `block` substeps.
    """
    stretch, *hinges = banks
    terms, tables = stretch.terms, model._tables
    kind = cast(MembraneConstraints, stretch.kind)
    load = kind.respond(terms, _unstrained(stretch)).load
    stretch, share = _bearing(stretch, load, 1)
    betas = share * terms.stiffness * kind.steepest(terms)

    found = [stretch]
    for bank in hinges:
        bank, share = _bearing(bank, bank.load(to_columns(model.rest_positions)), block)
        found.append(bank)
        # An angle is the difference of its wings' slopes, so its square is at most twice theirs.
        each = permute(
            2 * share * bank.terms.stiffness, tables.hinges.places, tables.hinges.members
        )
        wings = tables.cut.sides // 3
        total = jnp.zeros_like(each, shape=len(model.faces)).at[wings].add(each[: len(wings), None])
        betas += tables.triangles.spread(total, 0).ravel()
    return tuple(found), betas


def _bearing(bank: Bank, load: Array, substeps: int | Array) -> tuple[Bank, Array]:
    """Also the added inertia that is needed for each unit of stiffness."""
    strictness = HEADROOM * bank.strictness(substeps)
    excess = load * strictness
    borne = jnp.where(excess > 1, excess, 1)
    return bank._replace(borne=materialize(borne)), strictness * (1 - 1 / borne)


def _gradients(stretch: Bank) -> tuple[Vec, Vec]:
    """∇v in the rest plane, for a unit difference of v along each of a triangle's two edges."""
    kind, zero = cast(MembraneConstraints, stretch.kind), jnp.zeros_like(stretch.terms.stiffness)
    u, v = kind.tangents(stretch.terms, (Vec(zero + 1, zero, zero), Vec(zero, zero + 1, zero)))
    return Vec(u.x, v.x, zero), Vec(u.y, v.y, zero)


def _unstrained(stretch: Bank) -> tuple[Vec, Vec]:
    """Each triangle's two edges at rest, which are the duals of its gradients."""
    one, other = _gradients(stretch)
    inverse = 1 / (one.x * other.y - one.y * other.x)
    return Vec(other.y, -other.x, one.z) * inverse, Vec(-one.y, one.x, one.z) * inverse
