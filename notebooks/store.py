"""Run the notebooks that are named, or all of them, and store their results in them.

The 3-D views take megabytes each, so only their still pictures are kept.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

_KEPT = ("image/png", "image/gif", "text/plain")


def store(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=None, record_timing=False).execute(cwd=folder)
    notebook.metadata.pop("widgets", None)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [_light(output) for output in cell.outputs if not _is_progress(output)]
    nbformat.write(notebook, path)


def _is_progress(output: NotebookNode) -> bool:
    return output.get("name") == "stderr" or any("widget" in x for x in output.get("data", ()))


def _light(output: NotebookNode) -> NotebookNode:
    if "data" in output:
        output.data = {kind: x for kind, x in output.data.items() if kind in _KEPT}
        if len(output.data) > 1:
            output.data["text/plain"] = "A picture"  # in place of an address in memory
    return output


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        store(Path(name))
