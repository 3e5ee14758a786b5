"""Extended position-based dynamics (Macklin, Müller and Chentanez, 2016), in small steps.

Each element is a constraint, which moves its vertices by `W ∇C Δλ`, where

    Δλ = −(k C + λ) / (k ∇Cᵀ W ∇C + 1),    k = stiffness · dt².

This is the paper's update multiplied through by k, so that zero stiffness is no special case.

One Gauss-Seidel sweep from λ = 0 acts, on a smooth stress, as if each constraint's compliance
were larger by half of its own inertia term. The relative error is so `k ∇Cᵀ W ∇C / 2`, and falls
with the square of the substep.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._platform import sized
from jaxsim.cloth._elasticity.element import Element, edges_of, from_first_corner
from jaxsim.cloth._elasticity.materials import Material
from jaxsim.cloth._elasticity.system import System, assemble
from jaxsim.cloth._kernels import pack
from jaxsim.cloth._layout.permute import permute
from jaxsim.cloth._model import Model, to_columns
from jaxsim.cloth._solvers.base import (
    Frame,
    Motion,
    Report,
    Solver,
    edges_in,
    strain_and_stress,
    unapplied,
)
from jaxsim.cloth._solvers.blocks import Block, Move, Substep, in_blocks

#: λ for each kind of element.
Multipliers = tuple[Array, ...]


@dataclass(frozen=True)
class Xpbd(Solver):
    def suggest_substeps(
        self, model: Model, material: Material, frame_dt: Array, tolerance: float
    ) -> float:
        each = jax.device_get(_ratios_in_one_substep(model, material, frame_dt))
        return math.sqrt(max(_typical(ratios[active]) for ratios, active in each) / 2 / tolerance)

    def advance(self, prepared: None, frame: Frame, motion: Motion) -> tuple[Motion, Report]:
        system = frame.system

        def block(block: Block, stresses: Multipliers) -> tuple[Motion, Multipliers]:
            edges = [edges_of(each.colouring, block.motion.anchor) for each in system.elements]

            def substep(now: Substep, memory: tuple) -> tuple[Move, tuple]:
                stresses, impulses = memory
                forces = now.wind_forces()
                move = now.predict(forces, now.accelerate(forces))
                move, stresses, applied = self._solve(now, move, edges, stresses)
                if impulses is not None:
                    impulses = jax.tree.map(lambda x, y: x + now.unless_dry(y), impulses, applied)
                return move, (stresses, impulses)

            impulses = None if block.motion.forces is None else system.no_multipliers()
            end, (stresses, impulses) = block.run(substep, (stresses, impulses))
            if end.forces is not None:
                pulls = _forces(system, edges, end.offsets / 2, impulses)
                end = end._replace(forces=end.forces + pulls)
            return end, stresses

        # Damping needs a dry run, to compare the first substep's stress with.
        dry_runs = any(element.damping is not None for element in system.elements)
        motion, stresses, inside = in_blocks(
            frame, motion, block, system.no_multipliers(), dry_runs=dry_runs
        )
        return motion, Report(_residual(*lax.stop_gradient((system, motion, stresses))), inside)

    def _solve(
        self, now: Substep, move: Move, edges: Sequence[Array], previous: Multipliers
    ) -> tuple[Move, Multipliers, Multipliers]:
        """The move, the elastic part s = −k C of λ as if nothing wrinkled, and the whole impulse.

        With a dashpot the impulse is `λ = s + ratio · (s − previous)`, where the ratio is the
        damping time over dt. That is an undamped constraint `1 + ratio` times as stiff, whose
        multiplier starts at `ratio · previous`.

        XPBD's usual damping takes the strain rate from the vertices' moves so far. Those are not
        zero in mid-sweep even at rest, so it multiplies the stiffness error by `1 + ratio`.
        """
        system = now.frame.system
        elements, start = list(system.elements), list(system.no_multipliers())
        shares: list[Array | float] = [1.0] * len(elements)
        for i, element in enumerate(system.elements):
            if element.damping is not None:
                ratio = now.unless_dry(element.damping / system.dt)
                elements[i] = replace(element, stiffness=element.stiffness * (1 + ratio))
                ratio = element.per_strain(ratio)
                start[i], shares[i] = ratio * previous[i], 1 / (1 + ratio)

        def sweep(offsets: Array, before: tuple) -> tuple[Array, tuple]:
            totals, released = map(list, before)
            for i, (element, elastic) in enumerate(zip(elements, system.elements, strict=True)):
                offsets, totals[i], released[i] = _sweep(
                    element, edges[i], offsets, totals[i], released[i], elastic.stiffness
                )
            return offsets, (totals, released)

        first = start, list(system.no_multipliers())
        move, (totals, released) = now.project(move, self.iterations, sweep, first)
        applied = (a - b + c for a, b, c in zip(totals, start, released, strict=True))
        return move, tuple(map(jnp.multiply, totals, shares)), tuple(applied)


def _sweep(
    element: Element,
    anchor_edges: Array,
    offsets: Array,
    multipliers: Array,
    released: Array,
    own: Array,
) -> tuple[Array, Array, Array]:
    """Visit each colour at the positions `anchor + offsets`, for new offsets, λ and release.

    A wrinkle takes a stress off its triangle, which is the same as a head start for λ. It is
    found anew at each visit, in place of `released`: one that a neighbour's move has outdated
    would feed the cloth energy. It follows the stiffness `own`, which damping has not raised.
    """
    tables = element.colouring

    # Redoing a projection is quicker than storing all that its derivative needs.
    @partial(jax.checkpoint, prevent_cse=False)
    def project(*inputs: Any) -> tuple[Array, Array, Array | None]:
        # A slice of a loop's input stops any kernel that it fuses into from vectorising.
        *colour, multipliers, wrinkles = materialize(inputs)
        (terms, edges), now = element.unpack(*colour), None
        if wrinkles is not None:
            law, own, before = wrinkles
            now = materialize(element.released(terms._replace(stiffness=own, wrinkling=law), edges))
            multipliers = materialize(multipliers + (before - now))
        moves, changes = element.project(terms, edges, jnp.split(multipliers, element.strains))
        return pack(*moves), multipliers + jnp.concatenate(changes), now

    def visit(offsets: Array, colour: tuple) -> tuple[Array, tuple]:
        hop, back, stiffness, stacks, edges, *stresses = colour
        corners = materialize(permute(offsets, hop, back)).reshape(3, tables.arity, -1)
        edges += from_first_corner(corners)
        moves, multipliers, now = project(stiffness, stacks, edges, *stresses)
        moved, multipliers = materialize((corners + moves, multipliers))
        return moved.reshape(3, -1), (multipliers, now)

    wrinkles = None if element.wrinkling is None else (element.wrinkling, own, released)
    colours = (tables.hops, tables.returns, element.stiffness, element.stacks, anchor_edges)
    # On an accelerator a loop's counter and its copy of the offsets are a third of the kernels.
    unroll = sized(cpu=1, accelerator=2)
    offsets, (multipliers, now) = lax.scan(
        visit, offsets, (*colours, multipliers, wrinkles), unroll=unroll
    )
    offsets = materialize(permute(offsets, tables.slots[-1], tables.order[-1]))
    return offsets, multipliers, released if now is None else now


def _forces(system: System, edges: Sequence[Array], offsets: Array, multipliers: Any) -> Array:
    """The force in N that `multipliers` put on each vertex, free or not."""

    def strains(offsets: Array) -> list[Array]:
        return [
            element.evaluate(element.strain_and_stress, element.edges_at(anchored, offsets))[0]
            for element, anchored in zip(system.elements, edges, strict=True)
        ]

    return jax.vjp(strains, offsets)[1]([x / system.scale for x in multipliers])[0]


def _residual(system: System, motion: Motion, stresses: Multipliers) -> Array:
    """Of the worst kind of element."""
    errors = []
    for element, multipliers in zip(system.elements, stresses, strict=True):
        if element.wrinkling is not None:
            multipliers += element.evaluate(element.released, edges_in(element, motion))
        errors.append(unapplied(element, *strain_and_stress(element, motion), multipliers))
    return jnp.max(jnp.stack(errors))


@jax.jit
def _ratios_in_one_substep(
    model: Model, material: Material, dt: Array
) -> list[tuple[Array, Array]]:
    rest = to_columns(model.rest_positions)
    return [
        (each.evaluate(each.stiffness_ratio, edges_of(each.colouring, rest)), each.colouring.active)
        for each in assemble(model, material, dt).elements
    ]


def _typical(ratios: np.ndarray) -> float:
    # An even stress feels the mean. A band of small triangles, such as a hem, may carry the whole
    # weight, so the stiffest 1% count too; but a stray sliver must not set the pace.
    if not np.isfinite(ratios).all():
        return math.inf
    high = float(np.quantile(ratios, 0.99, method="lower"))
    return max(float(np.minimum(ratios, high).mean(dtype=np.float64)), 0.4 * high)
