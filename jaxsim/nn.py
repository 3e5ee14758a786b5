"""A multilayer perceptron, as a plain function of parameters that optax takes whole."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim import _checks, _trees
from jaxsim._checks import Numbers

__all__ = ["Layer", "init_mlp", "mlp"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layer:
    """The affine map `weight @ x + bias`.

    Attributes:
        weight: One row for each output, as in PyTorch and Warp.
        bias: One entry for each output.
    """

    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]


def init_mlp(key: Array, sizes: Iterable[int]) -> tuple[Layer, ...]:
    """Random layers that map `sizes[0]` features through each later size in turn.

    Weights are uniform within ±√(6 / (inputs + outputs)), Glorot and Bengio's rule, which keeps
    tanh from saturating. Biases are zero.

    Example:
        >>> [layer.weight.shape for layer in init_mlp(jax.random.key(0), (3, 16, 2))]
        [(16, 3), (2, 16)]
    """
    if not isinstance(sizes, Iterable):
        raise TypeError(f"sizes must be a sequence such as (3, 64, 1), but it is {sizes!r}.")
    widths = [_checks.count(f"sizes[{i}]", size) for i, size in enumerate(sizes)]
    if len(widths) < 2:
        raise ValueError(
            f"sizes must hold at least the input's size and the output's, but it is {widths}."
        )
    try:
        keys = jax.random.split(key, len(widths) - 1)
    except (TypeError, ValueError) as error:
        raise TypeError(f"key must be one jax.random.key(seed), but it is {key!r}.") from error
    glorot = jax.nn.initializers.glorot_uniform()
    return tuple(
        Layer(glorot(own, (outputs, inputs)), jnp.zeros(outputs))
        for own, (inputs, outputs) in zip(keys, pairwise(widths), strict=True)
    )


def mlp(
    layers: Sequence[Layer],
    x: Numbers,
    *,
    activation: Callable[[Array], Array] | None = jnp.tanh,
    final_activation: Callable[[Array], Array] | None = None,
) -> Float[Array, "*batch outputs"]:
    """Apply `layers` in turn to the features on the last axis of `x`.

    Args:
        layers: From `init_mlp`, or made by hand.
        x: Of shape `(..., inputs)`, with any leading axes or none.
        activation: Follows every layer but the last. None is the identity.
        final_activation: Follows the last layer.

    Example:
        >>> layers = [Layer(jnp.array([[1.0, -1.0]]), jnp.array([0.5]))]
        >>> mlp(layers, [[3.0, 1.0], [1.0, 3.0]], final_activation=jax.nn.relu)[:, 0]
        Array([2.5, 0. ], dtype=float32)
    """
    if not isinstance(layers, Sequence):
        raise TypeError(
            f"layers must be a sequence of Layer, but it is a {type(layers).__name__}. "
            "For a single layer, pass [layer]."
        )
    if not layers:
        raise ValueError("layers must hold at least one Layer, but it is empty.")
    for name, fn in (("activation", activation), ("final_activation", final_activation)):
        if fn is not None and not callable(fn):
            raise TypeError(f"{name} must be a function such as jnp.tanh, but it is {fn!r}.")

    features = _trees.array("x", x)
    for i, layer in enumerate(layers):
        features = _affine(features, *_parameters(layer, i, features.shape))
        fn = final_activation if i == len(layers) - 1 else activation
        if fn is not None:
            features = fn(features)
    return features


# The activations stay outside, or each new lambda would compile the whole network again.
@jax.jit
def _affine(x: Array, weight: Array, bias: Array) -> Array:
    dtype = jnp.result_type(x, weight, bias, float)  # integers would overflow
    product = jnp.inner(x.astype(dtype), weight.astype(dtype))
    return product + jnp.broadcast_to(bias.astype(dtype), product.shape)


def _parameters(layer: Layer, i: int, features: tuple[int, ...]) -> tuple[Array, Array]:
    """The weight and bias of `layers[i]`, checked against the shape that it receives."""
    name = f"layers[{i}]"
    if not isinstance(layer, Layer):
        raise TypeError(
            f"{name} must be a Layer(weight, bias), but it is a {type(layer).__name__}."
        )
    weight, bias = (
        _trees.array(f"{name}.weight", layer.weight),
        _trees.array(f"{name}.bias", layer.bias),
    )
    if weight.ndim != 2:
        raise ValueError(
            f"{name}.weight must have shape (outputs, inputs), but its shape is {weight.shape}. "
            "For a stack of networks, use jax.vmap."
        )
    outputs, inputs = weight.shape
    if bias.shape != (outputs,):
        raise ValueError(
            f"{name}.bias must have shape ({outputs},), one entry for each row of the weight, "
            f"but its shape is {bias.shape}."
        )
    if features[-1:] != (inputs,):
        source = f"the output of layers[{i - 1}]" if i else "x"
        raise ValueError(
            f"{source} must have shape (..., {inputs}) for {name}.weight of shape {weight.shape}, "
            f"but its shape is {features}. Features go last, and a weight is (outputs, inputs)."
        )
    return weight, bias
