"""Under `shard_map`, an array's type says along which axes of the devices it varies."""

from typing import Any, TypeVar

import jax
from jax import Array, lax

_Tree = TypeVar("_Tree")


def varying_axes(tree: Any) -> set[Any]:
    """Those along which any leaf varies. Outside `shard_map` there are none."""
    return {axis for x in jax.tree.leaves(tree) for axis in jax.typeof(x).manual_axis_type.varying}


def varying_with(inputs: Any, tree: _Tree) -> _Tree:
    """`tree`, with each leaf of the type that it would have if it also depended on `inputs`."""
    wanted = varying_axes(inputs)

    def cast(x: Array) -> Array:
        missing = tuple(wanted - varying_axes(x))
        return lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(cast, tree)
