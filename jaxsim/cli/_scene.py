"""The options that `drape` and `fit` share, and the mesh, fabric and world that they describe."""

import argparse
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from jaxsim import cloth, geometry, io
from jaxsim.cli import _values

Settings = dict[str, Any]

_POSITIVE, _NON_NEGATIVE = _values.number(0), _values.number(0, at_low=True)
_FABRIC = {
    "density": (_POSITIVE, "mass per area, in kg/m²"),
    "stretch": (_POSITIVE, "Young's modulus times thickness, in N/m"),
    "bending": (_NON_NEGATIVE, "bending rigidity, in N·m"),
    "poisson": (_values.number(-1, 1), "Poisson's ratio"),
    "damping": (_NON_NEGATIVE, "retardation time of deformation, in s"),
}
_WORLD = {
    "drag": (_NON_NEGATIVE, "air drag, in 1/s (default: 1)"),
    "ground": (_values.number(), "height of a ground plane, in m (default: no ground)"),
    "friction": (_NON_NEGATIVE, "of every contact (default: 0.5)"),
    "wind": (_values.vector, "the air's velocity as X,Y,Z, in m/s (default: a vacuum)"),
}
_PARSERS = {"scale": _POSITIVE} | {name: entry[0] for name, entry in (_FABRIC | _WORLD).items()}
_DEFAULTS = {"scale": 1.0, "drag": 1.0, "ground": None, "friction": 0.5}
_LARGEST, _SMALLEST = 5.0, 0.01  # m; a cloth outside these is likely in other units
_FARTHEST = 1e7  # m


def add_arguments(parser: argparse.ArgumentParser, *, pin_default: str) -> None:
    parser.add_argument("mesh", metavar="MESH", help="an OBJ, PLY, STL or GLB file, with y up")
    units = parser.add_mutually_exclusive_group()
    units.add_argument("--scale", type=_POSITIVE, help="metres per unit of the file (default: 1)")
    units.add_argument("--size", type=_POSITIVE, help="scale the mesh's longest side to this, in m")
    parser.add_argument(
        "--pin",
        help="none, top (the highest 2.5%% of the vertices), a share such as top:5%%, or vertices "
        f"such as 0,15,20-30 (default: {pin_default})",
    )
    fabric = parser.add_argument_group("fabric", "A preset, and values that override it.")
    fabric.add_argument(
        "--fabric", choices=list(cloth.FABRICS), default="cotton", help="(default: cotton)"
    )
    for group, entries in ((fabric, _FABRIC), (parser.add_argument_group("world"), _WORLD)):
        for name, (parse, description) in entries.items():
            group.add_argument(f"--{name}", type=parse, help=description)


def given(material: cloth.Fabric) -> Settings:
    """The fields that have a value."""
    return {name: value for name, value in asdict(material).items() if value is not None}


def settings(options: argparse.Namespace, recorded: Mapping[str, Any]) -> Settings:
    """Each value from its option, or else the recording, the preset or the default."""
    chosen: Settings = _DEFAULTS | given(cloth.FABRICS[options.fabric])
    for name, value in recorded.items():
        if name in _PARSERS and value is not None:
            try:
                chosen[name] = _PARSERS[name](str(value))
            except argparse.ArgumentTypeError as error:
                raise ValueError(f"The recording's setting {name!r} {error}.") from None
    return chosen | {name: v for name in _PARSERS if (v := getattr(options, name)) is not None}


def load_mesh(options: argparse.Namespace, chosen: Settings) -> geometry.Mesh:
    """The mesh in metres, without UVs. With `--size`, this sets the scale in `chosen`."""
    mesh = io.load_mesh(options.mesh)
    vertices = np.asarray(mesh.vertices, np.float64)
    extent = float(np.ptp(vertices[np.unique(mesh.faces)], axis=0).max())
    if options.size and extent:
        chosen["scale"] = options.size / extent
    size = extent * chosen["scale"]
    if not np.abs(vertices).max() * chosen["scale"] < _FARTHEST:
        raise ValueError(
            f"{options.mesh} would reach over {_FARTHEST:g} m from the origin. "
            "Check --scale, or give --size."
        )
    if size and not options.size and not _SMALLEST <= size <= _LARGEST:
        units = "If it is in centimetres use --scale 0.01, and if in millimetres --scale 0.001"
        hint = units if size > _LARGEST else "Check its units and --scale"
        warnings.warn(
            f"{options.mesh} is {size:.4g} m across. {hint}"
            "; or give its size in metres, such as --size 0.7.",
            stacklevel=1,
        )
    return geometry.triangle_mesh(vertices * chosen["scale"], mesh.faces)


def fabric(chosen: Settings) -> cloth.Fabric:
    return cloth.Fabric(**{name: chosen[name] for name in _FABRIC})


def world(chosen: Settings, meshes: Sequence[geometry.Mesh] = ()) -> cloth.World:
    friction = chosen["friction"]
    colliders: list[Any] = [cloth.MeshCollider(mesh, friction=friction) for mesh in meshes]
    if chosen["ground"] is not None:
        colliders.append(cloth.PlaneCollider(point=(0.0, chosen["ground"], 0.0), friction=friction))
    return cloth.World(
        drag=chosen["drag"],
        colliders=tuple(colliders),
        wind=chosen.get("wind"),
        self_friction=friction,
    )
