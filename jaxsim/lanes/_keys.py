"""Random keys as plain integers. JAX 0.10 fails where a branch keeps a key for reverse mode."""

from dataclasses import dataclass, field
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _KeyData:
    data: jax.Array
    generator: Any = field(metadata={"static": True})


def unwrap_keys(tree: Any) -> Any:
    def unwrap(x: Any) -> Any:
        is_key = jax.dtypes.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key)
        return _KeyData(jax.random.key_data(x), jax.random.key_impl(x)) if is_key else x

    return jax.tree.map(unwrap, tree)


def wrap_keys(tree: Any) -> Any:
    def wrap(x: Any) -> Any:
        return jax.random.wrap_key_data(x.data, impl=x.generator) if type(x) is _KeyData else x

    return jax.tree.map(wrap, tree, is_leaf=lambda x: type(x) is _KeyData)
