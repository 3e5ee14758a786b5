"""A fabric's values in JSON, as a fit leaves them."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsim import _atomic
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import check_version, read_object
from jaxsim.io._text import quoted

if TYPE_CHECKING:
    from jaxsim.cloth import Fabric

_FORMAT, _VERSION = "jaxsim.fabric", 2
_OTHER_KEYS = ("format", "version", "fit")
_POSITIVE = ("density", "stretch", "warp", "weft", "shear")


def load_fabric(path: FilePath) -> "Fabric":
    """Read a `cloth.Fabric` from a file that `save_fabric` or a fit wrote.

    Numbers come back as floats, or as NumPy arrays if there is one for each face. Those that the
    file leaves out take `Fabric`'s defaults, and the details under "fit" are not read.

    Raises:
        ValueError: The file is of another format or a newer version, has an unknown key, lacks
            density, stretch or bending, or holds a value that no fabric can have.
        OSError: The file is missing or cannot be read.
    """
    from jaxsim.cloth import Fabric

    with errors_with_path(path):
        contents = read_object(path)
        check_version(contents, _FORMAT, _VERSION)
        return Fabric(**_checked({k: x for k, x in contents.items() if k not in _OTHER_KEYS}))


def save_fabric(
    path: FilePath, fabric: "Fabric", *, details: Mapping[str, Any] | None = None
) -> None:
    """Write a `cloth.Fabric` as JSON, with every digit of each value that is not None.

    Args:
        path: The file, which is replaced atomically.
        fabric: Concrete values, which may be arrays with one for each face.
        details: Anything about its origin that JSON can hold, or arrays. It goes under "fit".

    Raises:
        TypeError: `fabric` is not a `Fabric`, or JSON cannot hold `details`.
        ValueError: It holds a value that `load_fabric` would refuse. Nothing is written.
        OSError: The file cannot be written.
    """
    from jaxsim.cloth import Fabric

    if not isinstance(fabric, Fabric):
        raise TypeError(f"fabric must be a cloth.Fabric, but it is a {type(fabric).__name__}.")
    given = {field.name: getattr(fabric, field.name) for field in fields(Fabric)}
    values = {name: np.asarray(x).tolist() for name, x in given.items() if x is not None}
    try:
        _checked(values)
    except ContentError as error:
        raise ValueError(f"fabric cannot be saved: {error}") from None
    contents = {"format": _FORMAT, "version": _VERSION, **values}
    if details is not None:
        contents["fit"] = dict(details)
    _atomic.write_bytes(path, (json.dumps(contents, indent=2, default=_listed) + "\n").encode())


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"details must be fit for JSON, but it holds a {type(value).__name__}.")
    return value.tolist()


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a `Fabric`, from JSON's numbers and lists."""
    from jaxsim.cloth import Fabric

    defaults = {field.name: field.default for field in fields(Fabric)}
    for key in given:
        if key not in defaults:
            close = difflib.get_close_matches(key.lower(), defaults, n=1)
            remedy = f"Is it {close[0]!r}?" if close else 'Remove it, or move it into "fit".'
            raise ContentError(f"a fabric has no value called {quoted(key)}. {remedy}")
    if absent := [name for name, x in defaults.items() if x is MISSING and name not in given]:
        raise ContentError(f"it lacks {' and '.join(absent)}, which every fabric needs.")
    values = {
        name: _switch(name, x) if isinstance(defaults[name], bool) else _value(name, x)
        for name, x in given.items()
        if x is not None or defaults[name] is not None
    }
    counts = {name: len(x) for name, x in values.items() if isinstance(x, np.ndarray)}
    if len(set(counts.values())) > 1:
        listed = " and ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise ContentError(f"each list must have one value for each face, but {listed}.")
    return values


def _switch(name: str, given: Any) -> bool:
    if not isinstance(given, bool):
        raise ContentError(f"{name} must be true or false, but it is {_shown(given)}.")
    return given


def _shown(given: Any) -> str:
    return quoted(json.dumps(given, default=repr))


def _value(name: str, given: Any) -> float | np.ndarray:
    per_face = isinstance(given, list) and len(given) > 0
    entries = given if per_face else [given]
    for entry in entries:
        if type(entry) not in (int, float):
            raise ContentError(
                f"{name} must be a number, or a list with one for each face, but it holds "
                f"{_shown(entry)}."
            )
    # Through text, an integer beyond float64 becomes infinity instead of raising.
    values = np.array([float(repr(entry)) for entry in entries])
    for rule, holds in _rules(name, values).items():
        if not holds.all():
            index = int(holds.argmin())
            where = f"{name}[{index}]" if per_face else "it"
            raise ContentError(f"{name} must be {rule}, but {where} is {values[index]:g}.")
    return values if per_face else float(values[0])


def _rules(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    rules = {"finite in float32": np.abs(values) <= float(np.finfo(np.float32).max)}
    if name == "poisson":
        rules["between -1 and 1"] = np.abs(values) < 1
    elif name in _POSITIVE:
        rules["positive"] = values > 0
    elif not name.endswith("stiffening"):
        rules["non-negative"] = values >= 0
    return rules
