"""A search's progress on disk, so that an interrupted fit goes on where it stopped."""

import hashlib
import json
import os
from dataclasses import asdict
from typing import Any

import jax
import numpy as np

from jaxsim import _atomic
from jaxsim.fitting._stages import Progress
from jaxsim.io._errors import ContentError, FilePath, naming
from jaxsim.io._json import check_version, read_object

_FORMAT, _VERSION = "jaxsim.progress", 1


def fingerprint(inputs: Any) -> str:
    """A digest of every number and word in a pytree. The code of a function in it is not seen."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(inputs):
        array = np.asarray(leaf)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def save(path: FilePath, fit: str, progress: Progress) -> None:
    fields = {"format": _FORMAT, "version": _VERSION, "fingerprint": fit, **asdict(progress)}
    _atomic.write_bytes(path, (json.dumps(fields) + "\n").encode())


def resume(path: FilePath, fit: str, fresh: Progress) -> Progress:
    """The progress in `path`, or `fresh` if that is absent or holds another, finished fit."""
    if not os.path.lexists(path):
        return fresh
    with naming(path):
        fields = read_object(path)
        check_version(fields, _FORMAT, _VERSION)
        found = _progress(fields)
        if fields.get("fingerprint") == fit and len(found.point) == len(fresh.point):
            return found
        if not found.converged:
            raise ContentError(
                f"it holds {len(found.losses)} steps of an unfinished fit with other inputs or "
                "options. Run that one again to finish it, delete the file, or write elsewhere."
            )
    return fresh


def _progress(fields: dict[str, Any]) -> Progress:
    try:
        points, losses, curvature = (
            np.array(fields[name], float) for name in ("points", "losses", "curvature")
        )
        counts = fields["stage"], fields["stage_steps"]
        steps, size = len(points) - 1, points.shape[1]
        sound = (points.ndim, losses.shape, curvature.shape) == (2, (steps,), (size, size))
        sound &= all(np.isfinite(array).all() for array in (points, losses, curvature))
        sound &= all(isinstance(count, int) and count >= 0 for count in counts)
    except (KeyError, IndexError, TypeError, ValueError, OverflowError):
        sound = False
    if not sound:
        raise ContentError("it is damaged. Delete it to start the fit again.")
    rows, matrix = (tuple(map(tuple, array.tolist())) for array in (points, curvature))
    return Progress(rows, tuple(losses.tolist()), *counts, matrix)
