"""A function pinned to one device, whose derivatives go back to where its arguments were."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def run_on(device: Any, fn: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`fn`, with its array arguments, its work and its results on `device`.

    The backward pass runs there too, and each gradient returns to the device of its argument.
    One compiled program cannot change device, so write `run_on(device, jax.jit(fn))`: the result
    raises an error under `jit`, `scan` or anything else that compiles it.

    Args:
        device: A `jax.Device`, or "cpu" or "gpu" for this process's first one of that kind.
        fn: Pass it the arrays that live on other devices. It should not close over them.

    Example:
        >>> print(run_on("cpu", jnp.sum)(jnp.ones(3)).device.platform)
        cpu
    """
    target = _find(device)
    if not callable(fn):
        raise TypeError(f"fn must be a function, but it is {fn!r}.")

    def place(x: Any) -> Any:
        return _place_p.bind(x, device=target) if isinstance(x, Array | np.ndarray) else x

    @functools.wraps(fn, updated=())  # a jitted function's attributes would bypass the placement
    def placed(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        moved_args, moved_kwargs = jax.tree.map(place, (args, kwargs))
        with jax.default_device(target):
            return jax.tree.map(place, fn(*moved_args, **moved_kwargs))

    return placed


def _find(device: Any) -> Any:
    if isinstance(device, jax.Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f'device must be a jax.Device, "cpu" or "gpu", but it is {device!r}.')
    if device not in ("cpu", "gpu"):
        raise ValueError(f'device must be a jax.Device, "cpu" or "gpu", but it is {device!r}.')
    try:
        return jax.local_devices(backend=device)[0]
    except RuntimeError as error:
        remedy = "Check that JAX_PLATFORMS, if it is set, lists it."
        if device == "gpu":
            remedy = (
                "Install the extra for your NVIDIA driver: in a clone of jaxsim, run "
                f'pip install ".[cuda12]" or pip install ".[cuda13]". {remedy}'
            )
        raise RuntimeError(f"device is {device!r}, but JAX finds none. {remedy}") from error


def _refuse(*args: Any, **params: Any) -> NoReturn:
    raise RuntimeError(
        "run_on cannot change device under jit, scan or checkpoint, because a compiled program "
        "has one place. Put jit inside: run_on(device, jax.jit(fn))."
    )


def _place_jvp(primals: Sequence[Any], tangents: Sequence[Any], *, device: Any) -> Any:
    placed = _place_p.bind(*primals, device=device)
    return placed, _follow_p.bind(*tangents, *primals, placed)


def _follow(x: Any, source: Any, destination: Any) -> Array:
    """Move a derivative from where the array `source` is to where `destination` is."""
    if isinstance(destination, Array) and destination.committed:
        sharding = destination.sharding
        if isinstance(sharding, NamedSharding) and np.shape(x) != destination.shape:
            sharding = NamedSharding(sharding.mesh, PartitionSpec())  # `vmap` added an axis
        return jax.device_put(x, sharding)
    # JAX was free to move that array, and may add this to a derivative from any other device.
    # Only a value from the host is as free.
    home = destination.device if isinstance(destination, Array) else None
    if isinstance(x, Array) and x.device == home:
        return x
    with jax.default_device(home):
        return jnp.asarray(np.asarray(x))


def _transpose_follow(cotangent: Any, x: Any, source: Any, destination: Any) -> list[Any]:
    return [_follow_p.bind(ad.instantiate_zeros(cotangent), destination, source), None, None]


_place_p = Primitive("jaxsim_place")
_place_p.def_impl(lambda x, *, device: jax.device_put(x, device))
_place_p.def_abstract_eval(_refuse)
ad.primitive_jvps[_place_p] = _place_jvp
batching.defvectorized(_place_p)

# `jax.device_put` would leave a cotangent where it is, since it cannot see where a tracer lives.
_follow_p = Primitive("jaxsim_follow")
_follow_p.def_impl(_follow)
_follow_p.def_abstract_eval(lambda x, source, destination: x)
mlir.register_lowering(_follow_p, _refuse)
ad.defjvp(_follow_p, lambda tangent, x, *ends: _follow_p.bind(tangent, *ends), None, None)
ad.primitive_transposes[_follow_p] = _transpose_follow
batching.primitive_batchers[_follow_p] = lambda args, axes: (_follow_p.bind(*args), axes[0])
