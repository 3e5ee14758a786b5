"""`parallel_map` against `vmap` and closed forms, on three CPU devices and in two processes."""

import json
import os
import re
import socket
import subprocess
import sys
from functools import partial

import chex
import cloth_worker
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxsim import lanes
from jaxsim.devices import parallel_map
from jaxsim.testing import assert_gradients_match


@pytest.fixture
def mesh():
    return jax.sharding.Mesh(jax.devices("cpu"), "any name")


@pytest.mark.parametrize(("size", "chunk"), [(0, None), (1, 4), (6, None), (7, None), (13, 2)])
def test_any_batch_gives_vmaps_values_and_gradients(mesh, size, chunk):
    # The logarithm would give NaN for padding of zeros.
    def total(mapper, a, batch):
        results = mapper(
            lambda item: {"y": jnp.log(a * item["x"]) * item["n"], "n": item["n"]}, batch
        )
        return results["y"].sum(), results

    def run(mapper):
        x, n = jnp.arange(1.0, 2 * size + 1).reshape(size, 2), jnp.arange(size)
        return jax.grad(lambda a, x: total(mapper, a, {"x": x, "n": n}), (0, 1), has_aux=True)(
            2.0, x
        )

    expected = jax.jit(lambda: run(lambda fn, batch: jax.vmap(fn)(batch)))()
    found = run(partial(parallel_map, mesh=mesh, chunk=chunk))
    chex.assert_trees_all_close(found, expected, rtol=1e-6)


def test_each_device_computes_and_keeps_its_share():
    devices = jax.devices()
    seen = []

    def double(x):
        jax.debug.callback(lambda x: seen.append(int(x)), x)
        return 2 * x

    batch = jax.device_put(jnp.arange(2 * len(devices)), devices[-1])
    shards = parallel_map(double, batch).addressable_shards
    jax.effects_barrier()
    assert sorted(seen) == list(range(len(batch)))
    assert [shard.device for shard in shards] == devices
    assert_array_equal([shard.data for shard in shards], 2 * np.reshape(batch, (-1, 2)))


def test_a_mesh_of_any_shape_chooses_the_devices():
    chosen = jax.devices("cpu")[1:]
    found = parallel_map(
        jnp.negative, [1, 2, 3], mesh=jax.make_mesh((1, 2), ("a", "b"), devices=chosen)
    )
    assert found.devices() == set(chosen)
    assert_array_equal(found, [-1, -2, -3])


def test_the_mesh_may_be_the_current_one(mesh):
    def total(a):
        return parallel_map(lambda x: a * x, jnp.arange(4.0), mesh=mesh).sum()

    with jax.set_mesh(mesh):
        assert jax.jit(jax.grad(total))(1.0) == 6


@pytest.mark.slow
def test_loops_and_keys_have_second_derivatives_under_jit_and_vmap(mesh, float64):
    def total(a, x):
        def grow(item):
            start = item[0] + jax.random.uniform(item[1])
            return lanes.while_loop(
                lambda y: y < 5, lambda y: a * y, start, max_steps=4, batched=False
            ).state

        return parallel_map(grow, (x, keys), mesh=mesh, chunk=1).sum()

    keys = jax.random.split(jax.random.key(0), 4)
    gradient = jax.vmap(jax.value_and_grad(total, (0, 1)), (0, None))
    assert_gradients_match(gradient, jnp.array([1.7, 2.3]), jnp.arange(1.0, 5.0))


def test_chunks_bound_the_memory_of_a_gradient(mesh):
    def memory(chunk):
        def work(x):
            return jax.lax.fori_loop(0, 50, lambda _, y: jnp.sin(y), x * jnp.arange(1000.0)).sum()

        gradient = jax.jit(jax.grad(lambda x: parallel_map(work, x, mesh=mesh, chunk=chunk).sum()))
        return gradient.lower(jnp.ones(192)).compile().memory_analysis().temp_size_in_bytes

    assert memory(4) < memory(None) / 12


@pytest.mark.slow
def test_two_processes_get_the_gradient_of_one():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    command = [sys.executable, cloth_worker.__file__, str(port)]
    workers = [
        subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True, env=direct)
        for rank in "01"
    ]
    try:
        expected = cloth_worker.gradients(lambda fn, batch: jax.jit(jax.vmap(fn))(batch))
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    assert expected[0] != 0
    for output in outputs:
        device_count, found = json.loads(re.search(r"^\[\d, .*", output, re.MULTILINE)[0])
        assert device_count == 4
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize(
    ("batch", "options", "error", "message"),
    [
        ({"a": np.ones(3), "b": np.ones(2)}, {}, ValueError, "batch['b'] has 2 items"),
        ({"a": 1.0}, {}, ValueError, "batch['a'] needs an axis"),
        ({}, {}, ValueError, "batch must hold an array"),
        (np.ones(3), {"chunk": 0}, ValueError, "chunk must be at least 1"),
        (np.ones(3), {"mesh": "cpu"}, TypeError, "mesh must be a jax.sharding.Mesh"),
    ],
)
def test_errors_name_the_argument(batch, options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        parallel_map(abs, batch, **options)
