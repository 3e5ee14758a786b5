"""The map between a user's parameters and the unconstrained ones that an optimiser sees."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import _checks


class Parameters:
    """Splits a pytree into what is trained and what is not.

    The optimiser's tree has the user's structure, so that `optax.multi_transform` and its like
    apply. A positive leaf is there as its logarithm, and an untrained one as a scalar zero.
    """

    def __init__(self, params: Any, trainable: Any, positive: Any) -> None:
        named, self._structure = jax.tree.flatten_with_path(params)
        self._leaves = [leaf for _, leaf in named]
        self._trained = [
            flag and _checks.is_float(leaf)
            for flag, leaf in zip(_flags("trainable", trainable, params), self._leaves, strict=True)
        ]
        self._positive = _flags("positive", positive, params)
        if not any(self._trained):
            raise ValueError(
                "params has no trainable floating-point leaf. Integers are skipped: "
                "write 1.0 and not 1."
            )
        free = []
        for (path, leaf), trained, logged in zip(named, self._trained, self._positive, strict=True):
            name = "params" + jax.tree_util.keystr(path)
            free.append(_unconstrained(name, leaf, logged) if trained else jnp.zeros(()))
        #: Where the optimiser starts.
        self.start = jax.tree.unflatten(self._structure, free)
        #: Untrained arrays, to pass through jit as arguments and not to bake into the program.
        self.frozen = {
            i: jnp.asarray(leaf)
            for i, leaf in enumerate(self._leaves)
            if not self._trained[i] and isinstance(leaf, jax.Array | np.ndarray)
        }

    def trained(self, free: Any) -> dict[int, jax.Array]:
        """The trained leaves at the optimiser's point `free`, by their place among all leaves."""
        return {
            i: _above_zero(value) if self._positive[i] else value
            for i, value in enumerate(jax.tree.leaves(free))
            if self._trained[i]
        }

    def restore(self, free: Any, frozen: dict[int, jax.Array]) -> Any:
        """The user's parameters at the optimiser's point `free`."""
        known = frozen | self.trained(free)
        leaves = [known.get(i, leaf) for i, leaf in enumerate(self._leaves)]
        return jax.tree.unflatten(self._structure, leaves)


def _above_zero(logarithm: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.exp(logarithm), jnp.finfo(logarithm.dtype).tiny)


def _unconstrained(name: str, leaf: Any, positive: bool) -> jax.Array:
    value = _checks.floats(name, leaf, np.shape(leaf))
    if positive and not jnp.all(value > 0):
        raise ValueError(
            f"{name} is marked positive, but it holds {jnp.min(value)}. "
            "Start it above zero, or leave it out of positive or trainable."
        )
    return jnp.log(value) if positive else value


def _flags(name: str, prefix: Any, params: Any) -> list[bool]:
    if any(np.ndim(mark) for mark in jax.tree.leaves(prefix)):
        raise ValueError(f"{name} must hold one bool for a whole leaf, but it holds an array.")
    try:
        # None is an optional field that was left out, such as a fabric's warp.
        filled = jax.tree.map(
            lambda x: False if x is None else x, prefix, is_leaf=lambda x: x is None
        )
        marks = jax.tree.leaves(jax.tree.broadcast(filled, params))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be one bool, or a tree of bools that is a prefix of params. {error}"
        ) from error
    # A float is a dataclass field that was left at its default, so it was not marked.
    return [bool(mark) and not _checks.is_float(mark) for mark in marks]
