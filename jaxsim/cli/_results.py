"""The folder of a command's results. They appear together, and nothing there is ever replaced."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jaxsim import _atomic
from jaxsim.cli import _ledger, _signals


@dataclass(frozen=True)
class Results:
    """Where a run writes.

    Attributes:
        folder: What `--out` names.
        names: What the run may write there. An earlier run that wrote any of these is set aside.
        inputs: What it reads, which stays where it is.
        resumes: Whether it goes on from the folder's checkpoint, which then stays too.
    """

    folder: Path
    names: frozenset[str]
    inputs: tuple[Path, ...]
    resumes: bool

    @staticmethod
    def prepare(
        out: str, names: Iterable[str], *, inputs: Iterable[str | None] = (), resumes: bool = False
    ) -> "Results":
        """Make the folder, and find out before the long work whether writing there would fail."""
        folder, sources = Path(out), [Path(x).resolve() for x in inputs if x and os.path.exists(x)]
        if folder.is_dir() and any(map(folder.samefile, sources)):
            raise ValueError(
                "--out names the recording's folder, where pictures would pass for frames."
            )
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"--out must name a folder, but {out} is a file.")
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ValueError(f"--out names {out}, where you may not write.")
        results = Results(folder, frozenset(names), tuple(sources), resumes)
        if clash := sorted(filter(results._is_input, results.names)):
            raise ValueError(
                f"The output would replace the input {folder / clash[0]}. Choose another --out."
            )
        if fault := results._obstacle(_ledger.load(folder)):
            raise ValueError(f"{fault} Move it, or choose another --out.")
        return results

    @contextmanager
    def writing(self, *, unless_same: bool = False) -> Iterator[Path]:
        """Yield a hidden folder, whose contents become the results if the block ends normally.

        With `unless_same`, nothing changes if an earlier run wrote exactly those.
        """
        with _signals.postponed(insistent=True):
            draft = Path(tempfile.mkdtemp(prefix=".jaxsim-", dir=self.folder))
            try:
                yield draft
                written = {path.name: _ledger.digest(path) for path in sorted(draft.iterdir())}
                with _signals.postponed(insistent=False):
                    self._publish(draft, written, unless_same)
                    print("Wrote", ", ".join(str(self.folder / name) for name in written))
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def set_aside(self) -> None:
        """Clear the way now, for a run that writes its checkpoint long before its results."""
        with _signals.postponed(insistent=False):
            runs = _ledger.load(self.folder)
            if any(self._stale(runs)):
                with _undoable() as moves:
                    self._save(self._move_aside(runs, moves))

    def _publish(self, draft: Path, written: _ledger.Run, unless_same: bool) -> None:
        runs = _ledger.load(self.folder)
        if fault := self._obstacle(runs):
            kept = draft.rename(self._next("run"))
            raise ValueError(f"{fault} It appeared during the run, so the results are in {kept}.")
        if unless_same and written in runs:
            return
        live = {_ledger.CHECKPOINT: _ledger.CHECKPOINT} if self.resumes else {}
        with _undoable() as moves:
            # The old go before the new come, so that not even a power cut leaves some of each.
            staying = self._move_aside(runs, moves)
            for name in written:
                self._inherit_permissions(draft / name)
            self._save([*runs, written | live])
            for name in written:
                _move(draft / name, self.folder / name, moves)
        self._save([*staying, written | live])

    def _obstacle(self, runs: list[_ledger.Run]) -> str:
        for path in (self.folder / name for name in sorted(self.names.difference(*runs))):
            if os.path.lexists(path) and not _ledger.is_checkpoint(path):
                return f"{path} is in the way, and is not as jaxsim wrote it."
        return ""

    def _is_input(self, name: str) -> bool:
        path = self.folder / name
        return path.exists() and any(
            x.samefile(path) or x.is_relative_to(path.resolve()) for x in self.inputs
        )

    def _stale(self, runs: list[_ledger.Run]) -> list[str]:
        stale = {name for run in runs if run.keys() & self.names for name in run}
        if not self.resumes:
            stale |= {name for name in self.names if _ledger.is_checkpoint(self.folder / name)}
        return sorted(name for name in stale if not self._is_input(name))

    def _move_aside(
        self, runs: list[_ledger.Run], moves: list[tuple[Path, Path]]
    ) -> list[_ledger.Run]:
        """Move the earlier results to a folder of their own, and return the runs that stay."""
        if stale := self._stale(runs):
            (aside := self._next("earlier")).mkdir()
            for name in stale:
                if name == _ledger.CHECKPOINT and self.resumes:
                    shutil.copy2(self.folder / name, aside / name)
                else:
                    _move(self.folder / name, aside / name, moves)
            print(f"Moved the earlier results to {aside}.")
        return [{name: x for name, x in run.items() if name not in stale} for run in runs]

    def _inherit_permissions(self, new: Path) -> None:
        """What was private stays so."""
        for _, folder in sorted(self._numbered("earlier").items(), reverse=True):
            if os.path.exists(folder / new.name):
                return _atomic.copy_permissions(folder / new.name, new)

    def _save(self, runs: list[_ledger.Run]) -> None:
        _atomic.write_bytes(self.folder / _ledger.NAME, _ledger.encoded(runs))

    def _numbered(self, stem: str) -> dict[int, Path]:
        found = {
            path: re.fullmatch(f"{stem}-([0-9]+)", path.name) for path in self.folder.iterdir()
        }
        return {int(match[1]): path for path, match in found.items() if match}

    def _next(self, stem: str) -> Path:
        return self.folder / f"{stem}-{max(self._numbered(stem), default=0) + 1}"


def _move(source: Path, target: Path, moves: list[tuple[Path, Path]]) -> None:
    source.rename(target)
    moves.append((source, target))


@contextmanager
def _undoable() -> Iterator[list[tuple[Path, Path]]]:
    """Yield a list of moves, which are taken back if the block fails."""
    moves: list[tuple[Path, Path]] = []
    try:
        yield moves
    except OSError:
        for source, target in reversed(moves):
            target.rename(source)
        raise
