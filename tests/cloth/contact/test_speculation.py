"""Self-collision as an accelerator gets it, which branches only between blocks of substeps."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from gpu_programs import sized_for_a_gpu
from jax.extend.core import jaxprs_in_params
from scenes import NO_GRAVITY, crossings, joined, run, sheet

from jaxsim import cloth, geometry

SPRINGS = cloth.Springs(0.2, 20.0)


def two_pieces():
    tilted = sheet(7, 0.15, at=(0.01, 0.03, 0), rotation=geometry.rotate((1, 0.3, 0.2), 0.2))
    return cloth.build(joined(sheet(8, 0.2), tilted), self_collision=True)


def round_trips(jaxpr):
    """The branches and open-ended loops that are reached if each of them does nothing."""
    return sum(
        1
        if x.primitive.name in ("cond", "while")
        else x.params.get("length", 1) * sum(map(round_trips, jaxprs_in_params(x.params)))
        for x in jaxpr.eqns
    )


def test_a_block_of_twelve_substeps_asks_the_host_no_more_often_than_one_of_two():
    model, world = two_pieces(), cloth.World(colliders=(cloth.BoxCollider((0, -1, 0), (1, 1, 1)),))

    def count(substeps):
        options = {"frames": 1, "substeps": substeps, "solver": "explicit", "check": False}
        return round_trips(jax.make_jaxpr(lambda: run(model, SPRINGS, world, **options))().jaxpr)

    with sized_for_a_gpu():
        assert count(12 - 3) == count(2)  # the first block has three dry runs
    assert count(9) > count(2)


@pytest.mark.slow
def test_pieces_meet_as_on_a_cpu_whether_or_not_their_blocks_must_be_redone():
    model = two_pieces()

    def ends():
        for speed in 0.5, 5.0, 100.0:
            velocities = np.outer(np.arange(113) >= 64, [0, -speed, 0])
            state = replace(cloth.initial_state(model), velocities=velocities)
            yield run(model, SPRINGS, NO_GRAVITY, state, frames=6, substeps=48, check=False)

    with sized_for_a_gpu():
        found = list(ends())
    for motion in found:
        assert max(crossings(x, model.faces) for x in motion.positions) == 0
    # Pairs are solved in another order, so only the gentle meeting is the same in detail.
    np.testing.assert_allclose(found[0].positions, next(ends()).positions, atol=5e-4)
