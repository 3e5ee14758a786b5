"""The renderer's nearest material to each one of an MTL file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import render
from jaxsim._files.errors import ContentError, errors_with_path, finite, warn
from jaxsim.geometry import Mesh
from jaxsim.io._images import load_image
from jaxsim.io._lookup import find_file
from jaxsim.io._mtl import Definition, Map
from jaxsim.io._pixels import first_of

_GREY = (0.5, 0.5, 0.5)
_DEFAULT_IOR = 1.5
_MIN_ALPHA = 1e-3
_MATTE_MODELS, _MIRROR_MODELS = (0, 1), (3, 5, 8)
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def plain(mesh: Mesh) -> "render.Object":
    return render.Object(mesh, render.Diffuse(jnp.asarray(_GREY)))


@dataclass(frozen=True)
class Converter:
    """Makes objects, and loads a texture once however many of them use it."""

    _loaded: dict[tuple[Any, ...], jax.Array] = field(default_factory=dict)

    def object(self, mesh: Mesh, definition: Definition) -> "render.Object":
        for message in definition.losses:
            _warn(definition, message)
        textures = self._textures(definition, mapped=mesh.uvs is not None)
        emission = _emission(definition, textures.get("map_ke"))
        placed = _placed(mesh, definition, [definition.maps[keyword] for keyword in textures])
        return render.Object(placed, _material(definition, textures), emission=emission)

    def _textures(self, definition: Definition, *, mapped: bool) -> dict[str, Any]:
        textures = {}
        for keyword, convert in _CONVERSIONS.items():
            if (entry := definition.maps.get(keyword)) is None:
                continue
            if not mapped:
                _warn(definition, f"its faces have no UVs, so {entry.name!r} is not used.")
                continue
            with errors_with_path(definition.library):
                path = find_file(definition.library.parent, entry.name, entry.line)
            if path is None:
                _warn(definition, f"its texture {entry.name!r} is missing, so it goes without.")
                continue
            key = (path, keyword, entry.base, entry.gain, entry.channel)
            if key not in self._loaded:
                self._loaded[key] = jnp.asarray(convert(path, entry))
            wrap: Literal["repeat", "clamp"] = "clamp" if entry.clamp else "repeat"
            textures[keyword] = render.Texture(self._loaded[key], wrap=wrap)
        return textures


def _material(definition: Definition, textures: dict[str, Any]) -> Any:
    numbers, colours = definition.numbers, definition.colours
    albedo = textures["map_kd"] if "map_kd" in textures else _reflectance(definition, "kd")
    shiny = any(colours.get("ks", ())) and numbers.get("illum") not in _MATTE_MODELS
    metal = numbers.get("pm", 0) >= 0.5
    mirror = shiny and numbers.get("illum") in _MIRROR_MODELS
    mirror = mirror and "map_kd" not in textures and not any(colours.get("kd", ()))
    if "map_pr" in textures:
        alpha = textures["map_pr"]
    elif "pr" in numbers:
        alpha = _alpha(min(numbers["pr"], 1) ** 2)
    elif "ns" in numbers and (shiny or metal):
        # The microfacet lobe that is as wide as Phong's, by Walter et al. 2007.
        alpha = _alpha(math.sqrt(2 / (numbers["ns"] + 2)))
    elif metal or mirror:
        alpha = _alpha(0)
    else:
        return render.Diffuse(albedo)
    if metal or mirror:
        return render.Conductor(_reflectance(definition, "ks") if mirror else albedo, alpha, alpha)
    # Exporters write an index of 0 or 1 when they have none.
    ior = numbers["ni"] if numbers.get("ni", 0) > 1 else _DEFAULT_IOR
    return render.Plastic(albedo, alpha, ior=jnp.asarray(ior))


def _emission(definition: Definition, texture: "render.Texture | None") -> Any:
    # Exporters write a black Ke beside a map, and do not mean it.
    if not any(definition.colours.get("ke", ())):
        return texture
    colour = jnp.asarray(definition.colours["ke"])
    if texture is None:
        return colour
    return render.Texture(jnp.asarray(texture.data) * colour[None, None], wrap=texture.wrap)


def _alpha(value: float) -> jax.Array:
    return jnp.asarray(max(value, _MIN_ALPHA))


def _reflectance(definition: Definition, keyword: str) -> jax.Array:
    colour = definition.colours.get(keyword, _GREY)
    if max(colour) > 1:
        _warn(definition, f"its {keyword.title()} of {colour} is clipped to 1.")
    return jnp.asarray(np.minimum(colour, 1.0))


def _placed(mesh: Mesh, definition: Definition, maps: list[Map]) -> Mesh:
    """The mesh with its UVs scaled and offset as the first map asks."""
    if not maps or mesh.uvs is None:
        return mesh
    first, *others = maps
    for other in others:
        if (other.scale, other.offset) != (first.scale, first.offset):
            _warn(definition, f"{other.name!r} takes the -s and -o of {first.name!r}, not its own.")
    uvs = np.asarray(mesh.uvs) * first.scale + first.offset
    with errors_with_path(definition.library):
        return replace(mesh, uvs=jnp.asarray(finite(uvs, "after -s and -o, UV"), mesh.uvs.dtype))


def _texels(path: Path, entry: Map, *, srgb: bool = True, alpha: bool = False) -> np.ndarray:
    texels = load_image(path, srgb=srgb, alpha=alpha)
    with np.errstate(over="ignore", invalid="ignore"):
        texels *= entry.gain
        texels += entry.base
    if not np.isfinite(texels).all():
        with errors_with_path(path):
            raise ContentError(f"this texture holds {first_of(~np.isfinite(texels), texels)}.")
    return texels


def _clipped(texels: np.ndarray, path: Path, top: float) -> np.ndarray:
    outside = (texels < 0) | (texels > top)
    if outside.any():
        warn(f"{path}: values such as {first_of(outside, texels)} are clipped to [0, {top:g}].")
    return np.clip(texels, 0, top, out=texels)


def _albedo_map(path: Path, entry: Map) -> np.ndarray:
    return _clipped(_texels(path, entry), path, 1)


def _emission_map(path: Path, entry: Map) -> np.ndarray:
    return _clipped(_texels(path, entry), path, np.inf)


def _alpha_map(path: Path, entry: Map) -> np.ndarray:
    texels = _clipped(_texels(path, entry, srgb=False, alpha=entry.channel == "m"), path, 1)
    grey = entry.channel == "l"
    roughness = texels @ _LUMINANCE if grey else texels[..., "rgbm".index(entry.channel)]
    return np.clip(roughness**2, _MIN_ALPHA, 1)


def _warn(definition: Definition, message: str) -> None:
    warn(f"{definition.library}, material {definition.name!r}: {message}")


_CONVERSIONS: dict[str, Callable[[Path, Map], np.ndarray]] = {
    "map_kd": _albedo_map,
    "map_ke": _emission_map,
    "map_pr": _alpha_map,
}
