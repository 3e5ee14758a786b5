"""A search's progress on disk, so that an interrupted fit goes on where it stopped."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim import _atomic
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import check_version, read_object
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._least_squares import Progress
from jaxsim.fitting._simulators.base import Site

_FORMAT, _VERSION = "jaxsim.progress", 3
#: Before version 3 every fit was to a video, which has so many stages.
_VIDEO_STAGES = 4


class Mark(NamedTuple):
    """What tells one fit from another. Version 1 knew only XPBD, and no wrinkles."""

    fingerprint: str
    solver: str = "xpbd"
    wrinkles: bool = False


def described(experiment: Experiment) -> dict[str, Any]:
    """Without the solver's tables, which follow from the rest and may change with a release."""
    model = experiment.model
    sheet = model.rest_positions, model.faces, model.pinned, model.thickness, model.pattern
    return vars(experiment) | {"model": (sheet, model.max_contacts)}


@dataclass
class Checkpoint:
    """A file, and the fit that it is for."""

    path: FilePath
    mark: Mark
    before_writing: Callable[[], object] | None = None
    origin: int = _VERSION  # the version of the file in which the fit began

    @staticmethod
    def of(
        path: FilePath | None,
        inputs: Any,
        experiment: Experiment,
        before_writing: Callable[[], object] | None,
    ) -> "Checkpoint | None":
        """With a digest of every number and word in a pytree, but not of a function's code."""
        if path is None:
            return None
        digest = hashlib.sha256()
        for array in (np.asarray(x) for x in jax.tree.leaves(inputs) if not callable(x)):
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        mark = Mark(digest.hexdigest(), experiment.solver, bool(experiment.fabric.wrinkles))
        return Checkpoint(path, mark, before_writing)

    def save(self, progress: Progress) -> None:
        if self.before_writing is not None:
            self.before_writing()
        fields = {"format": _FORMAT, "version": _VERSION, "origin": self.origin}
        text = json.dumps(fields | self.mark._asdict() | vars(progress), default=np.ndarray.tolist)
        _atomic.write_bytes(self.path, (text + "\n").encode())

    def resume(self, fresh: Progress, schedule: tuple, frames: int) -> Progress:
        """The progress in the file, or `fresh` if that is absent or holds another, finished fit.

        `schedule` is one of this fit's, and `frames` is how many it has.
        """
        if not os.path.lexists(self.path):
            return fresh
        with errors_with_path(self.path):
            fields = read_object(self.path)
            check_version(fields, _FORMAT, _VERSION)
            found = _progress(fields)
            theirs = Mark("")._replace(**{x: fields[x] for x in Mark._fields if x in fields})
            if theirs == self.mark and len(found.points[0]) == len(fresh.points[0]):
                kinds = [np.asarray(number).dtype.kind for number in schedule]
                for site in found.sites:
                    alike = [np.asarray(number).dtype.kind for number in site.schedule] == kinds
                    if not (alike and 0 < len(site.lags) <= frames):
                        raise _damaged()
                self.origin = fields.get("origin", fields["version"])
                return found
            if not found.finished:
                raise ContentError(
                    f"it holds {len(found.losses)} steps of an unfinished fit with other inputs or "
                    f"options, of which solver={theirs.solver!r} and wrinkles={theirs.wrinkles}. "
                    "Run that one again to finish it, delete the file, or write elsewhere."
                )
        return fresh


def _progress(fields: dict[str, Any]) -> Progress:
    try:
        points, losses = (np.array(fields[name], float) for name in ("points", "losses"))
        counts = fields["stage"], fields["stage_steps"]
        if fields["version"] < 3:
            fields = fields | {"finished": counts[0] >= _VIDEO_STAGES, "sites": []}
        sites = tuple(
            Site(np.array(point, float), np.array(lags, float), tuple(schedule))
            for point, lags, schedule in fields["sites"]
        )
        numbers = points, losses, *(part for site in sites for part in site)
        sound = points.ndim == 2 and losses.shape == (len(points) - 1,) and len(sites) <= 2
        sound &= all(x.point.shape == points.shape[1:] and x.lags.ndim == 1 for x in sites)
        sound &= all(np.isfinite(array).all() for array in numbers)
        sound &= all(isinstance(count, int) and count >= 0 for count in counts)
        if sound:
            return Progress(tuple(points), (*losses.tolist(),), *counts, fields["finished"], sites)
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise _damaged()


def _damaged() -> ContentError:
    return ContentError("it is damaged. Delete it to start the fit again.")
