"""vmap, scan and sharding, and the kernels for each device."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samplers import assert_close, random_case, value_and_gradients

from jaxsim.interpolate import _kernels, grid_sample


@pytest.mark.parametrize("axes", [(2, None), (None, 1), (0, 3)], ids=["input", "grid", "both"])
@pytest.mark.parametrize("inside", [False, pytest.param(True, marks=pytest.mark.validate)])
def test_vmap_with_gradients_inside_or_outside_matches_a_loop(axes, inside, float64):
    inputs, grids, cotangents = zip(
        *(random_case((2, 2, 3, 4), (2, 3), seed=seed) for seed in range(5)), strict=True
    )
    each = [[x[0]] * 5 if a is None else x for x, a in zip((inputs, grids), axes, strict=True)]
    arrays = [x[0] if a is None else np.stack(x, a) for x, a in zip(each, axes, strict=True)]
    one = partial(value_and_gradients, mode="bilinear", padding="zeros", align_corners=False)
    output, *gradients = map(np.stack, zip(*map(one, *each, cotangents), strict=True))

    if inside:
        found = jax.vmap(one, (*axes, 0))(*arrays, np.stack(cotangents))
    else:
        gradients = [
            g.sum(0) if a is None else np.moveaxis(g, 0, a)
            for g, a in zip(gradients, axes, strict=True)
        ]
        found, pull = jax.vjp(jax.jit(jax.vmap(grid_sample, axes)), *arrays)
        found = found, pull(np.stack(cotangents))
    assert_close(found, (output, gradients))


def test_vmap_over_nothing_is_empty():
    input, grid, _ = random_case((2, 3, 4, 4), (1, 5))
    over_grids = jax.vmap(lambda g: grid_sample(input, g))(np.zeros((0, *grid.shape)))
    over_inputs = jax.vmap(lambda x: grid_sample(x, grid))(np.zeros((0, *input.shape)))
    assert over_grids.shape == over_inputs.shape == (0, 2, 3, 1, 5)


def distance(volume, point):
    return grid_sample(volume[None, None], point.reshape(1, 1, 1, 1, 3), "bilinear", "border", True)


def test_points_slide_down_a_distance_field_inside_a_scan(float64):
    normal = np.array([1.0, 2.0, 2.0]) / 3
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in (4, 5, 6)), indexing="ij")
    plane = normal[0] * x + normal[1] * y + normal[2] * z
    start = np.random.default_rng(0).uniform(-0.4, 0.4, (7, 3))

    def settle(offset):
        def halve(point, _):
            depth, slope = jax.value_and_grad(lambda p: distance(plane - offset, p).sum())(point)
            return point - depth * slope / 2, None

        return jax.vmap(lambda p: jax.lax.scan(halve, p, length=3)[0])(start) @ normal

    heights, slopes = jax.jit(lambda offset: (settle(offset), jax.jacrev(settle)(offset)))(0.1)
    assert_close((heights, slopes), (0.1 + (start @ normal - 0.1) / 8, np.full(7, 7 / 8)))


@pytest.mark.parametrize("channels", [1, 8])
def test_few_mapped_points_make_no_copy_of_a_large_input(channels):
    def slopes(input, grids):
        return jax.vmap(jax.grad(lambda grid: jnp.sum(grid_sample(input, grid) ** 2)))(grids)

    shapes = (1, channels, 2048, 2048), (100, 1, 1, 1, 2)
    compiled = jax.jit(slopes).lower(*(jax.ShapeDtypeStruct(s, "f") for s in shapes)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**20


@pytest.mark.parametrize(
    ("batch", "channels", "points", "cpu"),
    [
        pytest.param(2, 16, 5000, False, id="gpu"),
        pytest.param(2, 16, 5000, True, id="chunks of points and a remainder"),
        pytest.param(5, 9, 1500, True, id="chunks of images and a remainder"),
        pytest.param(1, 1, 2**17, True, id="whole chunks", marks=pytest.mark.validate),
    ],
)
def test_kernels_match_numpy(batch, channels, points, cpu, float64):
    random, size = np.random.default_rng(0), 37
    index = random.integers(-1, size, (batch, 4, points), dtype=np.int32)
    weights = random.normal(size=index.shape)
    texels, samples = (random.normal(size=(batch, channels, n)) for n in (size, points))
    reads = index[..., None] == np.arange(size)

    @jax.jit
    def kernels(index, texels, weights, samples):
        return (
            _kernels.gather(index, texels, weights, cpu=cpu),
            _kernels.correlate(index, texels, samples, cpu=cpu),
            _kernels.scatter(index, weights, samples, size, cpu=cpu),
        )

    expected = [
        np.einsum("nkps,ncs,nkp->ncp", reads, texels, weights),
        np.einsum("nkps,ncs,ncp->nkp", reads, texels, samples),
        np.einsum("nkps,nkp,ncp->ncs", reads, weights, samples),
    ]
    assert_close(kernels(index, texels, weights, samples), expected)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_gradient_lowers_for_cuda_to_one_scatter_with_no_loop_or_callback(mode):
    gradient = jax.grad(lambda *a: jnp.sum(grid_sample(*a, mode, "reflection") ** 2), (0, 1))
    arrays = [jax.ShapeDtypeStruct(s, "f") for s in ((4, 32, 128, 128), (4, 128, 128, 2))]
    text = jax.export.export(jax.jit(gradient), platforms=["cuda"])(*arrays).mlir_module()
    assert text.count('"stablehlo.scatter"') == 1
    assert not any(word in text for word in ("stablehlo.while", "custom_call", "dot_general"))


SHARDED = """
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from samplers import assert_close, plain_sample, random_case
from jaxsim.interpolate import grid_sample

def gradients(sample):
    return jax.jit(jax.grad(lambda *a: (sample(*a) ** 2).sum(), (0, 1)))

jax.config.update("jax_enable_x64", True)
input, grid, _ = random_case((4, 16, 6, 6), (64, 80))
expected = gradients(plain_sample)(input, grid)
mesh = jax.make_mesh((2,), ("i",), (AxisType.Auto,))
for specs, out in [((P(), P(None, "i")), P(None, None, "i")), ((P(None, "i"), P()), P(None, "i"))]:
    split = jax.shard_map(grid_sample, mesh=mesh, in_specs=specs, out_specs=out)
    assert_close(gradients(split)(input, grid), expected)
over_rows = jax.vmap(lambda input, row: grid_sample(input, row[:, None]), (None, 1))
for kind, specs, sample in [
    (AxisType.Auto, (P("i"), P("i")), grid_sample),
    (AxisType.Explicit, (P("i"), P("i")), grid_sample),
    (AxisType.Explicit, (P(None, "i"), P()), grid_sample),
    (AxisType.Explicit, (P(), P(None, "i")), over_rows),
]:
    mesh = jax.make_mesh((2,), ("i",), (kind,))
    placed = jax.device_put((input, grid), tuple(NamedSharding(mesh, spec) for spec in specs))
    assert_close(gradients(sample)(*placed), expected)
"""


@pytest.mark.validate
def test_gradients_are_the_same_across_two_devices():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-c", SHARDED]
    subprocess.run(command, check=True, cwd=Path(__file__).parent, env=os.environ | settings)
