"""The shapes and dtypes on which branches, or a loop's steps, must agree."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxsim._trees import map_named, named_leaves


def common_type(first: Any, second: Any, names: tuple[str, str], leaf_name: str) -> Any:
    """The shapes and dtypes that two pytrees share. A plain number takes the other's precision."""
    if not same_structure(first, second):
        raise TypeError(
            f"{names[0]} and {names[1]} must have the same structure, but "
            f"{_difference(first, second, names, leaf_name)}."
        )

    def common(name: str, a: Any, b: Any) -> Any:
        if a.shape == b.shape:
            if b.weak_type and _same_kind(a.dtype, b.dtype):
                return a
            if a.dtype == b.dtype or (a.weak_type and _same_kind(a.dtype, b.dtype)):
                return b
        what, x, y = (
            ("dtype", a.dtype, b.dtype) if a.shape == b.shape else ("shape", a.shape, b.shape)
        )
        raise TypeError(
            f"{name} has {what} {x} in {names[0]}, but {y} in {names[1]}. They must be the same."
        )

    return map_named(common, leaf_name, first, second)


def same_structure(*trees: Any) -> bool:
    return len({jax.tree.structure(tree) for tree in trees}) == 1


def cast(tree: Any, like: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.asarray(x, y.dtype), tree, like)


def _same_kind(a: Any, b: Any) -> bool:
    kinds = (jnp.integer, jnp.floating, jnp.complexfloating)
    return any(jnp.issubdtype(a, kind) and jnp.issubdtype(b, kind) for kind in kinds)


def _difference(first: Any, second: Any, names: tuple[str, str], leaf_name: str) -> str:
    paths = [[path for path, _ in named_leaves(leaf_name, tree)] for tree in (first, second)]
    structures = f"{jax.tree.structure(first)} against {jax.tree.structure(second)}"
    for name, own, other in zip(names, paths, reversed(paths), strict=True):
        for path in own:
            if path not in other and path != leaf_name:
                return f"only {name} has the leaf {path} ({structures})"
    return f"they differ: {structures}"
