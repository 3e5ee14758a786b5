"""The contact options that `drape` and `fit` share."""

import argparse

import numpy as np

from jaxsim import cloth, geometry, io
from jaxsim.cli import _scene, _values
from jaxsim.cloth._model import MOST_CONTACTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("contact")
    group.add_argument(
        "--collider", action="append", default=[], metavar="MESH",
        help="a mesh for the cloth to fall on, in the cloth's coordinates; may be repeated",
    )  # fmt: skip
    group.add_argument(
        "--collider-scale", type=_values.number(0),
        help="metres per unit of the colliders' files (default: as for the cloth)",
    )  # fmt: skip
    group.add_argument(
        "--self-collision", action="store_true", help="keep the cloth from passing through itself"
    )
    group.add_argument(
        "--thickness", type=_values.number(0),
        help="the gap from a collider and between layers, in m (default: a fifth of an edge)",
    )  # fmt: skip
    group.add_argument(
        "--max-contacts", type=_values.whole_number(1, MOST_CONTACTS),
        help="the room for pairs in self-collision (default: 48 a vertex)",
    )  # fmt: skip


def load_colliders(options: argparse.Namespace, chosen: _scene.Settings) -> list[geometry.Mesh]:
    """The colliders in metres. This notes them in `chosen`."""
    if not options.collider:
        if options.collider_scale:
            raise ValueError("--collider-scale has nothing to scale. Add --collider MESH.")
        return []
    scale = options.collider_scale or chosen["scale"]
    chosen |= {"colliders": options.collider, "collider_scale": scale}
    return [io.load_mesh(path, scale=scale) for path in options.collider]


def build(options: argparse.Namespace, mesh: geometry.Mesh, pinned: np.ndarray) -> cloth.Model:
    if options.max_contacts and not options.self_collision:
        raise ValueError("--max-contacts is only for self-collision. Add --self-collision.")
    return cloth.build(
        mesh,
        pinned=pinned,
        self_collision=options.self_collision,
        thickness=options.thickness,
        max_contacts=options.max_contacts,
    )
