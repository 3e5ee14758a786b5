"""`vmap`, sharded over devices and processes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec, use_abstract_mesh

from jaxsim import _checks, _trees
from jaxsim._callback import Callback, trace
from jaxsim._chunking import in_chunks

_WHOLE = PartitionSpec()


def parallel_map(
    fn: Callable[[Any], Any], batch: Any, *, mesh: Mesh | None = None, chunk: int | None = None
) -> Any:
    """`jax.vmap(fn)(batch)`, with the items shared among the devices of all processes.

    Under `jax.distributed`, every process passes the same batch, and gets all the results and the
    whole gradient.

    Args:
        fn: Sees one item, and may close over parameters.
        batch: A pytree with the items on axis 0. Their number need not divide evenly.
        mesh: Its devices are used, whatever its axes. The default is `jax.devices()`.
        chunk: The most items that a device works on at once. This bounds the gradient's memory
            too, at the cost of a second forward pass.

    Example:
        >>> print(parallel_map(jnp.square, jnp.arange(3.0)))
        [0. 1. 4.]
    """
    if not isinstance(mesh, Mesh | None):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, but it is {mesh!r}.")
    chunk = None if chunk is None else _checks.count("chunk", chunk)
    batch = _trees.rows("batch", batch)
    size = _trees.common_length(_trees.named_leaves("batch", batch), "items")
    if size is None:
        raise ValueError(f"batch must hold an array, but it is {batch!r}.")
    with use_abstract_mesh(AbstractMesh((), ())):  # an item lives on one device, not on a mesh
        callback = trace("fn", fn, (batch,), batched=True)
    if not size:
        return jax.vmap(callback)(batch)

    # A new mesh has automatic axes, which accept arrays however they are sharded.
    mesh = Mesh(jax.devices(), "batch") if mesh is None else Mesh(mesh.devices, mesh.axis_names)
    # Results stay sharded only where one process can read every shard.
    even = size % mesh.size == 0 and not mesh.is_multi_process
    layout = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if even else _WHOLE)
    with use_abstract_mesh(mesh.abstract_mesh):  # over any `jax.set_mesh`
        if not mesh.is_multi_process:  # `jit` alone would refuse an array that is pinned elsewhere
            whole = NamedSharding(mesh, _WHOLE)
            callback, batch = jax.device_put((callback, batch), (whole, layout))
        return _map(layout, size, chunk, callback, batch)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _map(layout: NamedSharding, size: int, chunk: int | None, fn: Callback, batch: Any) -> Any:
    share = -(-size // layout.mesh.size)
    rounds = 1 if chunk is None else -(-share // chunk)
    width = -(-share // rounds)
    spare = layout.mesh.size * rounds * width - size

    def pad(x: Array) -> Array:
        # Zeros could give NaN or an endless loop. A copy of a real item cannot.
        copies = jnp.broadcast_to(lax.stop_gradient(x[-1:]), (spare, *x.shape[1:]))
        return jnp.concatenate([x, copies]) if spare else x

    def on_device(fn: Callback, items: Any) -> Any:
        return in_chunks(jax.vmap(fn), (items,), max(width, 1))

    # With the check on, every loop in `fn` would have to declare which values differ by device.
    split = PartitionSpec(layout.mesh.axis_names)
    sharded = jax.shard_map(
        on_device,
        mesh=layout.mesh,
        in_specs=(_WHOLE, split),
        out_specs=split,
        check_vma=False,
    )
    results = sharded(fn, jax.tree.map(pad, lax.with_sharding_constraint(batch, layout)))
    return lax.with_sharding_constraint(jax.tree.map(lambda x: x[:size], results), layout)
