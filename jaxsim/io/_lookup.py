"""Finding the materials and files that a file names, though it was made on another system."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path

from jaxsim._files.errors import ContentError

#: 3ds Max calls its materials "Material #25", so a digit after the mark starts no comment.
_COMMENT = re.compile(r"(^|\s+)#(?!\d).*")
_MAX_PATH = 4096


def bare(name: str) -> str:
    """The name without a comment after it, or quotes around it."""
    name = _COMMENT.sub("", name)
    return name[1:-1] if re.fullmatch(r""""[^"]*"|'[^']*'""", name) else name


def _folded(name: str) -> str:
    """What stays of a name under another letter case or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Names:
    """Names, to be matched exactly or else loosely, if only one of them then fits."""

    def __init__(self, names: Collection[str]) -> None:
        keys: list[Callable[[str], str]] = [str, bare, _folded, lambda name: _folded(bare(name))]
        self._tables: list[tuple[Callable[[str], str], dict[str, str | None]]] = []
        for key in keys:
            table: dict[str, str | None] = {}
            for name in names:
                table[key(name)] = None if key(name) in table else name
            self._tables.append((key, table))

    def match(self, name: str) -> str | None:
        return next(filter(None, (table.get(key(name)) for key, table in self._tables)), None)


def find_file(folder: Path, name: str, line: int | None) -> Path | None:
    """The regular file that `name` means, from `folder`, or None if there is none."""
    if len(name) > _MAX_PATH:
        return None
    paths = [spelling.replace("\\", "/") for spelling in dict.fromkeys([name, bare(name)])]
    # A network share is never contacted. A model that has moved often has its files beside it.
    local = [path for path in paths if not path.startswith("//")]
    for path in [*local, *(path.rpartition("/")[2] for path in paths)]:
        found = _follow(folder, Path(path)) if path else None
        if found is not None:
            if not found.is_file():
                raise ContentError(f"{name!r} leads to {found}, not to a regular file.", line=line)
            return found
    return None


def _follow(folder: Path, path: Path) -> Path | None:
    for part in path.parts:
        if not os.path.exists(folder / part):
            try:
                entries = os.listdir(folder)
            except OSError:
                return None
            matches = [entry for entry in entries if _folded(entry) == _folded(part)]
            if len(matches) != 1:
                return None
            part = matches[0]
        folder = folder / part
    return folder if os.path.exists(folder) else None
