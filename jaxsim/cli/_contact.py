"""The contact options that `drape` and `fit` share."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import cloth, geometry, io
from jaxsim._limits import MAX_CONTACTS, MAX_MESH_BYTES
from jaxsim.cli import _ledger, _scene, _values

_OPTIONS: dict[str, dict[str, Any]] = {
    "collider": {
        "action": "append", "default": [], "metavar": "MESH",
        "help": "a mesh for the cloth to fall on, in the cloth's coordinates; may be repeated",
    },
    "collider-scale": {
        "type": _values.number(0),
        "help": "metres per unit of the colliders' files (default: as for the cloth)",
    },
    "self-collision": {
        "action": argparse.BooleanOptionalAction,
        "help": "keep the cloth from passing through itself",
    },
    "thickness": {
        "type": _values.number(0),
        "help": "the gap from a collider and between layers, in m (default: a fifth of an edge)",
    },
    "max-contacts": {
        "type": _values.whole_number(1, MAX_CONTACTS),
        "help": "the room for pairs in self-collision (default: 48 a vertex)",
    },
}  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    group = parser.add_argument_group("contact")
    return [group.add_argument(f"--{name}", **keywords) for name, keywords in _OPTIONS.items()]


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
        self_collision=bool(options.self_collision),
        thickness=options.thickness,
        max_contacts=options.max_contacts,
    )


def settings(options: argparse.Namespace, model: cloth.Model) -> _scene.Settings:
    """What a recording keeps of the contact, beside what `load_colliders` notes."""
    kept: _scene.Settings = {"thickness": float(model.thickness)}
    kept |= {"self_collision": bool(options.self_collision), "max_contacts": options.max_contacts}
    if options.collider:
        kept["collider_digests"] = [_ledger.digest(Path(x).resolve()) for x in options.collider]
    return kept


def take_recorded(options: argparse.Namespace, recorded: _scene.Settings) -> None:
    """Fill in each option that was not given from a recording's settings."""
    if options.self_collision is None:
        options.self_collision = bool(recorded.get("self_collision"))
    if not options.collider:
        options.collider = _recorded_colliders(recorded, Path(options.recording))
    parsers: dict[str, Any] = {"thickness": _values.number(0)}
    if options.collider:
        parsers["collider_scale"] = _values.number(0)
    if options.self_collision:
        parsers["max_contacts"] = _values.whole_number(1, MAX_CONTACTS)
    for name, parse in parsers.items():
        if getattr(options, name) is None and recorded.get(name) is not None:
            setattr(options, name, _scene.parsed(name, recorded[name], parse))


def _recorded_colliders(recorded: _scene.Settings, recording: Path) -> list[str]:
    """The files, from where `drape` was likely run: here, or by the recording."""
    names, digests = recorded.get("colliders") or [], recorded.get("collider_digests")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"The recording's setting 'colliders' must list files, not {names!r}.")
    found = []
    for name in names:
        places = (folder / name for folder in (Path(), *recording.resolve().parents[:2]))
        files = [x for x in places if x.is_file() and x.stat().st_size <= MAX_MESH_BYTES]
        same = [
            x
            for x in files
            if not isinstance(digests, list) or _ledger.digest(x.resolve()) in digests
        ]
        if not same:
            raise ValueError(
                f"The recording was made with the collider {name}, which "
                f"{'has changed since' if files else 'is not here'}. Name each with --collider."
            )
        found.append(str(same[0]))
    return found
