"""Run `jaxsim demo` twice from an empty cache, and count the programs that each run compiles."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import peers
import report
from timing import timed


def main() -> None:
    report.machine()
    report.table("`jaxsim demo`", "s", "Programs compiled", "Cache, MB")
    with tempfile.TemporaryDirectory() as folder:
        settings = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
        settings["XDG_CACHE_HOME"] = folder
        command = [sys.executable, "-m", "jaxsim", "demo", "--quiet", "--out", folder]
        demo = partial(subprocess.run, command, env=settings, check=True, stdout=subprocess.PIPE)
        known, fits = 0, []
        for name in "First", "Second":
            seconds = timed(demo)[1]
            entries = list(Path(folder).glob("jaxsim/*/*-cache"))
            size, new = sum(x.stat().st_size for x in entries) / 1e6, len(entries) - known
            report.row(name, f"{seconds:.0f}", new, f"{size:.1f}")
            known = len(entries)
            fits.append(Path(folder, "fabric.json").read_text("utf-8"))
        assert known, "nothing was cached"
        assert peers.device() != "cpu" or fits[0] == fits[1], "the two fits differ"


if __name__ == "__main__":
    main()
