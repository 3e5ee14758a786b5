"""The `jaxsim` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import jaxsim
from jaxsim.cli import (
    _cache,
    _demo,
    _drape,
    _dress,
    _fit,
    _predict,
    _reconstruct,
    _signals,
    _values,
)

__all__ = ["main"]

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_COMMANDS = {
    "demo": _demo,
    "drape": _drape,
    "dress": _dress,
    "fit": _fit,
    "predict": _predict,
    "reconstruct": _reconstruct,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"jaxsim: error: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    Without `argv` the process is taken to be the command's own, and compiled programs are cached.
    """
    parser = _Parser(prog="jaxsim", description="Record cloth, recover its physics, predict it.")
    parser.add_argument("--version", action="version", version=f"jaxsim {jaxsim.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        # An abbreviation that works today would stop working when a similar option is added.
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False,
            add_help=module is not _fit,
        )  # fmt: skip
        module.add_arguments(command)
        command.add_argument(
            "-o", "--out", default=f"jaxsim-{name}", metavar="FOLDER",
            help="where to write (default: %(default)s)",
        )  # fmt: skip
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress bars")
        command.set_defaults(run=module.run)
    arguments = _values.join_axis(sys.argv[1:] if argv is None else argv, "--up")
    for option in ("--wind", "--light", "--crop-min", "--crop-max"):
        arguments = _values.join_vector(arguments, option)
    options = parser.parse_args(arguments)

    cache = _cache.enable() if argv is None else None

    def show(message: object, *_: object, **__: object) -> None:
        if cache is not None and _cache.is_damaged(message):
            _cache.empty(cache)
        else:
            _say("warning", message)

    with warnings.catch_warnings(), _signals.terminating_as_interrupt():
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("default", RuntimeWarning)
        warnings.showwarning = show
        try:
            options.run(options)
        except KeyboardInterrupt:
            _say("error", "interrupted.")
            return _INTERRUPTED
        except FloatingPointError as error:
            _say("error", error)
            return _FAILED
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
            return _BAD_INPUT
        except ValueError as error:
            _say("error", error)
            return _BAD_INPUT
    return 0


def _say(kind: str, message: object) -> None:
    print(f"jaxsim: {kind}: {message}", file=sys.stderr)
