"""Which files of a folder the commands wrote, and in which runs."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from jaxsim import io
from jaxsim._files.errors import ContentError, errors_with_path
from jaxsim._files.json import check_version, read_object

NAME = ".jaxsim.json"
_FORMAT, _VERSION = "jaxsim.results", 1
#: A fit's progress changes from step to step, and says itself that it is ours.
CHECKPOINT = "progress.json"
_DRAPED = ("trajectory.npz", "drape.glb", "drape.gif", "drape.html")
_FITTED = ("fabric.json", "loss.png", "comparison.png", "comparison.gif", "fit.html", CHECKPOINT)

#: The digest of each file or folder that one run wrote.
Run: TypeAlias = dict[str, str]


def digest(path: Path) -> str:
    """Of a file, or of a folder's visible files. It is empty for anything else, such as a link."""
    if path.is_symlink() or not (path.is_file() or path.is_dir()):
        return ""
    if is_checkpoint(path):
        return CHECKPOINT
    if path.is_dir():
        parts = sorted((x.name, digest(x)) for x in path.iterdir() if not x.name.startswith("."))
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_checkpoint(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.name == CHECKPOINT and read_object(path).get("format") == "jaxsim.progress"
    return False


def load(folder: Path) -> list[Run]:
    """The runs whose results are in `folder`, less what has been changed or removed since."""
    if not (folder / NAME).exists():
        return _unlisted(folder)
    with errors_with_path(folder / NAME):
        fields = read_object(folder / NAME)
        check_version(fields, _FORMAT, _VERSION)
        runs = fields.get("runs")
        if not isinstance(runs, list) or not all(isinstance(run, dict) for run in runs):
            raise ContentError("it is damaged. Delete it, or choose another --out.")
    present = {path.name: path for path in folder.iterdir()}
    return [
        {name: x for name, x in run.items() if name in present and x and x == digest(present[name])}
        for run in runs
    ]


def encoded(runs: list[Run]) -> bytes:
    fields = {"format": _FORMAT, "version": _VERSION, "runs": [run for run in runs if run]}
    return (json.dumps(fields, indent=2) + "\n").encode()


def _unlisted(folder: Path) -> list[Run]:
    """Results with no ledger are known by what only a command puts in their main file."""
    groups: list[tuple[str, ...]] = []
    with suppress(OSError, ValueError):
        settings = io.load_trajectory(folder / _DRAPED[0]).settings
        if "substeps" in settings or all((folder / name).exists() for name in _DRAPED):
            groups.append(_DRAPED)
    with suppress(OSError, ValueError, LookupError, TypeError):
        if {"reason", "substeps"} <= set(read_object(folder / _FITTED[0])["fit"]):
            groups.append(_FITTED)
    return [{name: x for name in names if (x := digest(folder / name))} for names in groups]
