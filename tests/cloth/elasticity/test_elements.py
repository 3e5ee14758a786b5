"""Each element's fast paths, against the derivatives of its one strain and stress."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet

from jaxsim import cloth
from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.element import edges_of
from jaxsim.cloth._elasticity.materials import checked_material
from jaxsim.cloth._elasticity.system import assemble
from jaxsim.cloth._model import to_columns

MATERIALS = {
    "fabric": cloth.Fabric(0.2, 20.0, 1e-3, wrinkles=False),
    "weave": cloth.Fabric(0.2, 20.0, 1e-3, weft=9.0, shear=3.0, stiffening=30.0, wrinkles=False),
    "springs": cloth.Springs(0.2, 10.0, bending=1e-3),
}


@pytest.mark.parametrize("name", MATERIALS)
def test_both_fast_paths_give_the_slope_of_the_energy(float64, name):
    """Over a substep so short that one projection is an explicit step."""
    model = cloth.build(bumpy_sheet(3, 3))
    pose = to_columns(jnp.asarray(np.random.default_rng(0).normal(model.rest_positions, 0.01)))

    def forces(kind, terms, edges):
        slopes = jax.grad(lambda x: kind.energy(terms, x).sum())(edges)
        fast = kind.explicit_stress(terms, edges)
        moves, _ = kind.project(terms, edges, [0 * terms.stiffness] * kind.strains)
        projected = [Vec3(*move) * (-1 / w) for move, w in zip(moves, terms.weights, strict=True)]
        return [jnp.asarray(x) for x in (slopes, fast.pull(fast.stress), projected[1:])]

    @jax.jit
    def each_kind(pose):
        material, dt = checked_material(MATERIALS[name], model), jnp.asarray(1e-7)
        system = assemble(model, material, dt, drag=0 * dt, bends=True, damps=False, held=None)
        return [
            [
                jnp.where(x.colouring.active[:, None, None], found, 0)
                for found in x.evaluate(lambda *a, x=x: forces(x, *a), edges_of(x.colouring, pose))
            ]
            for x in system.elements
        ]

    for expected, explicit, projected in each_kind(pose):
        size = np.abs(expected).max()
        assert size > 0
        np.testing.assert_allclose(explicit, expected, atol=1e-8 * size)
        np.testing.assert_allclose(projected, expected, atol=1e-6 * size)
