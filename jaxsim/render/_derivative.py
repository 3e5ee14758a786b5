"""The derivative of a whole image with respect to one number, averaged over passes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim._checks import seed_of
from jaxsim._progress import progress_bar
from jaxsim.render._camera import Camera
from jaxsim.render._guide import Guide
from jaxsim.render._image import image
from jaxsim.render._learning import build_guide
from jaxsim.render._scene import Scene
from jaxsim.render._validation import checked_scene

_Viewer: TypeAlias = Camera | Callable[[Array], Camera]
_Guidance: TypeAlias = Guide | Mapping[str, Any] | None


def derivative_image(
    scene_fn: Callable[[Array], Scene],
    camera: _Viewer | Sequence[_Viewer],
    *,
    key: Array,
    passes: int = 1,
    guide: _Guidance | Sequence[_Guidance] = None,
    progress: bool = True,
    **options: Any,
) -> tuple[Array, Array]:
    """The image of `scene_fn(θ)` and its derivative, at θ = 0. It runs on the host.

    Args:
        scene_fn: From a scalar to a scene. It must trace.
        camera: A camera, or a function from θ to one. A sequence of them, all of one size, adds a
            leading axis to both results.
        key: From `jax.random.key`.
        passes: How many independent renders to average, for each camera.
        guide: A `Guide`, or a dict of `build_guide`'s `resolution` and `rounds`, with which one is
            built for each camera; or a sequence with one of those for each camera.
        progress: Whether to show a progress bar.
        options: For `image`, such as `samples` and `max_depth`.

    Raises:
        FloatingPointError: If the scene's own derivative is not finite.
    """
    passes = _checks.count("passes", passes)
    if not callable(scene_fn):
        raise TypeError(
            f"scene_fn must be a function from θ to a Scene, but it is a {type(scene_fn).__name__}."
        )
    if _checks.is_traced(key):
        raise TypeError(
            "derivative_image runs on the host. Under jit, use jax.jvp of render.image."
        )
    seed_of("key", key)
    viewers = list(camera) if isinstance(camera, Sequence) else [camera]
    guides = list(guide) if isinstance(guide, Sequence) else [guide] * len(viewers)
    if not viewers or len(guides) != len(viewers):
        raise ValueError(
            f"There must be at least one camera, and one guide for each, but there are "
            f"{len(viewers)} cameras and {len(guides)} guides."
        )
    points = [_linearised(scene_fn, viewer) for viewer in viewers]
    sizes = sorted({(point.at[1].width, point.at[1].height) for point in points})
    if len(sizes) > 1:
        raise ValueError(f"The cameras must be of one size, but their sizes are {sizes}.")

    shared = {name: options[name] for name in ("max_depth", "backend") if name in options}
    results = []
    with progress_bar(passes * len(viewers), "pass", shown=progress) as bar:
        for number, (point, guidance) in enumerate(zip(points, guides, strict=True)):
            guide_key, own = jax.random.split(jax.random.fold_in(key, number))
            if isinstance(guidance, Mapping):
                guidance = build_guide(*point.at, key=guide_key, **(shared | dict(guidance)))
            total = np.zeros(())
            for index in range(passes):
                both = point.render(jax.random.fold_in(own, index), guidance, options)
                total = total + np.asarray(both, np.float64)
                bar.update()
            results.append(jnp.asarray(total / passes, both.dtype))
    picture, derivative = jnp.stack(results, axis=1) if isinstance(camera, Sequence) else results[0]
    return picture, derivative


class _Linearised(NamedTuple):
    """A checked scene and camera at θ = 0, and the rates of those of their leaves that move."""

    at: tuple[Scene, Camera]
    rates: dict[int, Array]

    def render(self, key: Array, guide: Any, options: dict[str, Any]) -> Array:
        options = dict(options)
        if (other := options.pop("derivative_key", None)) is not None:
            other = jax.random.fold_in(other, seed_of("key", key)[0])
        return _pass(self.at, self.rates, key, other, guide, tuple(sorted(options.items())))


def _linearised(scene_fn: Callable[[Array], Scene], viewer: _Viewer) -> _Linearised:
    def build(theta: Array) -> tuple[Scene, Camera]:
        return checked_scene(scene_fn(theta), viewer(theta) if callable(viewer) else viewer)

    zero = jnp.zeros(())
    at = build(zero)

    def leaves_that_move(theta: Array) -> dict[int, Array]:
        leaves = enumerate(jax.tree.leaves(build(theta)))
        return {i: x for i, x in leaves if _checks.is_traced(x) and _checks.is_float(x)}

    rates = jax.jvp(leaves_that_move, (zero,), (zero + 1,))[1]
    names = [jax.tree_util.keystr(path[1:]) for path, _ in jax.tree.leaves_with_path(at)]
    for i, rate in rates.items():
        if not np.isfinite(rate).all():
            raise FloatingPointError(f"The derivative of {names[i][1:]} is not finite at θ = 0.")
    return _Linearised(at, rates)


@jax.jit(static_argnames="options")
def _pass(
    at: tuple[Scene, Camera],
    rates: dict[int, Array],
    key: Array,
    derivative_key: Array | None,
    guide: Guide | None,
    options: Any,
) -> Array:
    leaves, structure = jax.tree.flatten(at)

    def picture(moved: dict[int, Array]) -> Array:
        scene, camera = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | moved).values())
        return image(
            scene, camera, key=key, derivative_key=derivative_key, guide=guide, **dict(options)
        )

    return jnp.stack(jax.jvp(picture, ({i: leaves[i] for i in rates},), (rates,)))
