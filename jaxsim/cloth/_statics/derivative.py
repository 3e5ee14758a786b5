"""The derivative of a resting shape: the move that keeps the forces in balance."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxsim.cloth._contact.barrier import FINEST_WIDTH
from jaxsim.cloth._statics.energy import Statics, factorise, net_forces, solve
from jaxsim.cloth._statics.newton import Rest

# Each solve leaves this share of the last one's error: the least inertia over a mode's ω².
_SOLVES = 3


def resting_positions(statics: Statics, rest: Rest) -> Array:
    """`rest.positions`, as a function of `statics`. If it is no rest, its derivative is NaN."""
    return _with_held(statics, _balanced(statics, rest))


def _with_held(statics: Statics, positions: Array) -> Array:
    return jnp.where(statics.free[None], positions, statics.targets)


@jax.custom_jvp
def _balanced(statics: Statics, rest: Rest) -> Array:
    return rest.positions


def _balanced_jvp(primals: tuple[Statics, Rest], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    statics, rest = primals
    positions = _balanced(statics, rest)
    leaves, structure = jax.tree.flatten(statics)
    steps = dict(enumerate(jax.tree.leaves(tangents[0])))
    steps = {i: step for i, step in steps.items() if not isinstance(step, SymbolicZero)}

    def imbalance(changed: dict[int, Array], positions: Array) -> Array:
        now = jax.tree.unflatten(structure, [changed.get(i, x) for i, x in enumerate(leaves)])
        forces = net_forces(now, _with_held(now, positions), rest.recent, FINEST_WIDTH)
        return jnp.where(now.free[None], forces, 0)

    def stiffness(moves: Array) -> Array:
        return -jax.jvp(lambda x: imbalance({}, x), (positions,), (moves,))[1]

    fixed = lax.stop_gradient(statics)
    factor = factorise(fixed, rest.stiffness, rest.inertia)[0]

    def compliance(_: Any, forces: Array) -> Array:
        def refine(_: Array, moves: Array) -> Array:
            return solve(fixed, factor, forces + rest.inertia * fixed.mass[None] * moves)

        moves = lax.fori_loop(0, _SOLVES, refine, jnp.zeros_like(forces))
        return jnp.where(rest.converged, moves, jnp.nan)

    point = {i: leaves[i] for i in steps}
    forces = jax.jvp(lambda changed: imbalance(changed, positions), (point,), (steps,))[1]
    return positions, lax.custom_linear_solve(stiffness, forces, compliance, symmetric=True)


_balanced.defjvp(_balanced_jvp, symbolic_zeros=True)
