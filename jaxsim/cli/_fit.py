"""`jaxsim fit`: its options, and which kind of recording they are for."""

import argparse
import os
from pathlib import Path
from typing import Any, NamedTuple

from jaxsim import fitting
from jaxsim._limits import MOVIE_SUFFIXES
from jaxsim.cli import (
    _capture,
    _contact,
    _fit_clouds,
    _fit_job,
    _fit_tracks,
    _fit_video,
    _scene,
    _values,
)

SUMMARY = "Fit a fabric's parameters to tracked points of a cloth, point clouds or a video."

_KINDS = {
    "tracks": (_fit_tracks, "a trajectory"),
    "clouds": (_fit_clouds, "a folder of point clouds or a table of them"),
    "video": (_fit_video, "a video"),
}
_HELP = (
    "More options: `--help tracks`, `--help clouds` or `--help video` adds those of one kind of "
    "recording, and so does `MESH RECORDING --help`. `--help all` lists every one."
)
_GUESS = (
    "The values of what is fitted, such as --stretch and --bending, are the first guess. Every "
    "other value that you do not give is taken from the recording, if drape made it."
)


class _Group(NamedTuple):
    title: str
    kinds: tuple[str, ...]
    options: dict[str, dict[str, Any]]


_SEARCH: dict[str, dict[str, Any]] = {
    "parameters": {
        "type": _values.names, "metavar": "NAMES",
        "help": f"what to fit, of {', '.join(fitting.PARAMETERS)} (default: stretch,bending; for "
        "clouds also air or drag, and with --hold delay,grip,camera; for a video also "
        "shear and any wind)",
    },
    "fps": {
        "type": _values.number(0.1, 1e5),
        "help": "frames a second (default: from the recording's times, or else 60 for tracks)",
    },
    "steps": {
        "type": _values.whole_number(1, 10_000),
        "help": "the most steps (default: 30 for tracks, 40 for clouds and 60 for a video)",
    },
    "tolerance": {
        "type": _values.number(0, 1), "default": 0.02,
        "help": "the relative stiffness error to aim for, and to warn above (default: 0.02)",
    },
    "checkpoint": {
        "action": "store_true",
        "help": "write progress.json after each step, and go on from it (always, for a video)",
    },
}  # fmt: skip
_GROUPS = (
    _Group("start and grippers", (*_KINDS,), _fit_job.OPTIONS),
    _Group("units and axes", ("tracks", "clouds"), _capture.POINT_OPTIONS),
    _Group("a folder's frames", ("clouds", "video"), _capture.FOLDER_OPTIONS),
    *(_Group(kind, (kind,), module.OPTIONS) for kind, (module, _) in _KINDS.items()),
    _Group("a video of a known scene, to be rendered", ("video",), _fit_video.RENDER_OPTIONS),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _scene.add_arguments(
        parser, pin_default="a trajectory's, or those that never move in it; none for clouds"
    )
    parser.add_argument(
        "recording",
        metavar="RECORDING",
        help="tracks: a trajectory.npz from drape, or your own .npz or .npy of positions. Clouds: "
        "a folder of them, or a CSV file with one on each row. A video: a file such as an .mp4, "
        "or a folder of frames or masks with --camera or a camera.json in it",
    )
    group = parser.add_argument_group("fit")
    for name, keywords in _SEARCH.items():
        group.add_argument(f"--{name}", **keywords)
    shown = {action: (*_KINDS,) for action in _contact.add_arguments(parser)}
    for title, kinds, options in _GROUPS:
        group = parser.add_argument_group(title)
        shown |= {group.add_argument(f"--{name}", **x): kinds for name, x in options.items()}
    parser.add_argument(
        "-h", "--help", action=_Help, shown=shown, nargs="?", choices=(*_KINDS, "all"),
        default=argparse.SUPPRESS, help="show the options, for all recordings or for one kind",
    )  # fmt: skip
    parser.usage, parser.epilog = "%(prog)s MESH RECORDING [options]", f"{_GUESS} {_HELP}"


class _Help(argparse.Action):
    """`shown` has the kinds of recording for which each option is listed."""

    def __init__(self, shown: dict[argparse.Action, tuple[str, ...]], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._shown = shown

    def __call__(
        self, parser: argparse.ArgumentParser, options: Any, asked: Any, _: str | None = None
    ) -> None:
        if asked is None and os.path.exists(options.recording or ""):
            asked = _kind(options)
        for action, kinds in self._shown.items():
            if asked not in (*kinds, "all"):
                action.help = argparse.SUPPRESS
        parser.print_help()
        parser.exit()


def _kind(options: argparse.Namespace) -> str:
    path = Path(options.recording)
    if options.camera or options.with_masks or path.suffix.lower() in MOVIE_SUFFIXES:
        return "video"
    if not path.is_dir():
        return "clouds" if path.suffix.lower() in (".csv", ".tsv", ".txt") else "tracks"
    described = any(file.name.lower() == "camera.json" for file in path.iterdir())
    return "video" if options.masks or described else "clouds"


def run(options: argparse.Namespace) -> None:
    os.stat(options.recording)
    module, description = _KINDS[kind := _kind(options)]
    for group in (group for group in _GROUPS if kind not in group.kinds):
        for name in group.options:
            if getattr(options, name.replace("-", "_")) is not None:
                theirs = " or ".join(_KINDS[other][1] for other in group.kinds)
                hint = " Frames need --camera." * (kind == "clouds" and group.kinds == ("video",))
                raise ValueError(
                    f"--{name} is only for {theirs}, but {options.recording} is taken for "
                    f"{description}.{hint}"
                )
    module.run(options)
