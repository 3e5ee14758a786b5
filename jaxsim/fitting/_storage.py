"""An experiment in one .npz file: a JSON description, and the arrays that it refers to."""

import json
import os
import re
import warnings
import zipfile
import zlib
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np

from jaxsim import _atomic, cloth, geometry
from jaxsim._checks import Numbers
from jaxsim.fitting._experiment import Disturbance, Experiment, Hold

_FORMAT, _VERSION = "jaxsim.experiment", 2
#: The only classes that a file can name.
_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Experiment, Hold, Disturbance, geometry.Mesh),
        *(cloth.Fabric, cloth.World, cloth.Wind, cloth.State),
        *(getattr(cloth, name) for name in cloth.__all__ if re.fullmatch(".+Collider", name)),
    )
}


def save_experiment(
    path: str | os.PathLike[str],
    experiment: Experiment,
    mesh: geometry.Mesh,
    *,
    grain: Numbers | None = None,
) -> None:
    """Write all of an experiment, atomically, as a versioned .npz. Nothing is pickled.

    Args:
        path: The file.
        experiment: Its wind must not be a function.
        mesh: What its model was built from. The file holds this, and not the solver's tables.
        grain: What `cloth.build` was given, if anything.
    """
    model = experiment.model
    recipe = {
        "mesh": mesh,
        "pinned": model.pinned,
        "self_collision": bool(model.max_contacts),
        "thickness": float(model.thickness),
        "max_contacts": model.max_contacts or None,
        "pattern": model.pattern,
        "grain": grain,
    }
    ours, theirs = (jax.tree.leaves(each) for each in (model, _built(recipe)))
    if len(ours) != len(theirs) or not all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    ):
        raise ValueError(
            "mesh and grain do not give the experiment's model. Pass those that it was built from."
        )
    arrays: dict[str, Any] = {}
    scene = _encoded(replace(experiment, model=recipe), arrays)  # type: ignore[arg-type]
    with _atomic.replacing(path) as file:
        np.savez(file, format=_FORMAT, version=_VERSION, scene=json.dumps(scene), **arrays)


def load_experiment(path: str | os.PathLike[str]) -> Experiment:
    """Read a file from `save_experiment`, such as the `experiment.npz` of `jaxsim fit`.

    Raises:
        ValueError: The file is of another kind, damaged, or of a newer version.
        OSError: The file is missing or cannot be opened.
    """
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as arrays:
                found, version = arrays["format"].item(), arrays["version"].item()
                if found == _FORMAT and version <= _VERSION:
                    experiment = _decoded(json.loads(arrays["scene"].item()), arrays)
                    return replace(experiment, model=_built(experiment.model))
        except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{os.fspath(path)} is damaged, or holds no experiment. Run the fit again."
            ) from error
    if found != _FORMAT:
        raise ValueError(f"{os.fspath(path)}: its format is {found!r}, not {_FORMAT!r}.")
    raise ValueError(
        f"{os.fspath(path)} is a version {version} experiment, but this jaxsim reads up to "
        f"version {_VERSION}. Upgrade jaxsim."
    )


_DAMAGE = (AttributeError, EOFError, LookupError, RecursionError, TypeError, ValueError)


def _built(recipe: dict[str, Any]) -> cloth.Model:
    with warnings.catch_warnings():
        # The mesh's flaws were named when it was first built.
        warnings.simplefilter("ignore", UserWarning)
        return cloth.build(**recipe)


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    kind = cloth.Fabric if isinstance(value, cloth.Fabric) else type(value)
    if _KINDS.get(kind.__name__) is kind:
        parts = {field.name: getattr(value, field.name) for field in fields(kind)}
        return {"kind": kind.__name__, **_encoded(parts, arrays)}
    if isinstance(value, dict):
        return {key: _encoded(part, arrays) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [_encoded(part, arrays) for part in value]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ValueError(f"An experiment with a {type(value).__name__} in it cannot be saved.")


def _decoded(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(part, arrays) for part in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    parts = {key: _decoded(part, arrays) for key, part in value.items() if key != "kind"}
    return _KINDS[value["kind"]](**parts) if "kind" in value else parts
