"""Progress bars."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any


def progress_bar(total: int, unit: str, *, shown: bool, done: int = 0) -> Any:
    """A tqdm bar: a widget in a notebook that has ipywidgets, and otherwise text."""
    # In any other notebook, importing `tqdm.auto` prints a warning.
    if shown and find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm  # type: ignore[assignment]
    return tqdm(total=total, initial=done, unit=unit, disable=not shown)


def in_progress(items: Sequence[Any], unit: str, *, shown: bool) -> Iterator[Any]:
    """`items`, under a bar."""
    with progress_bar(len(items), unit, shown=shown) as bar:
        for item in items:
            yield item
            bar.update()
