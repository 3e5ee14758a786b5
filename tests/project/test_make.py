"""What `make` installs, and how `make bench` writes its tables."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN = runpy.run_path(str(ROOT / "benchmarks" / "run.py"))


@pytest.mark.parametrize(
    ("cards", "extra"),
    [
        ("", ""),
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver.", ""),
        ("580.65.06, 9.0", "[cuda13]"),
        ("590.44, 12.0", "[cuda13]"),
        ("550.54.15, 8.6", "[cuda12]"),
        ("580.65.06, 9.0\n580.65.06, 7.0", "[cuda12]"),
    ],
)
@pytest.mark.parametrize("target", ["test", "bench"])
def test_make_installs_the_extra_for_the_gpu_that_it_finds(tmp_path, target, cards, extra):
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f'#!/bin/sh\necho "{cards}"\n')
    tool.chmod(0o755)
    plan = subprocess.check_output(
        ["make", "--dry-run", target, f"VENV={tmp_path / 'venv'}"],
        cwd=ROOT,
        env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        text=True,
    )
    assert f"--editable '.{extra}'\n" in plan


def test_a_benchmark_replaces_its_own_table_unless_it_fails(tmp_path):
    def text(good):
        return (
            f"A\n<!-- bad.py -->\nold\n<!-- end -->\nB\n<!-- good.py -->\n{good}<!-- end -->\nC\n"
        )

    page = tmp_path / "page.md"
    page.write_text(text("old\n"), "utf-8")
    (tmp_path / "good.py").write_text(r"print('| 2× | \\1 |')", "utf-8")
    (tmp_path / "bad.py").write_text("print('half a table'); raise SystemExit(1)")
    with pytest.raises(SystemExit, match="keep their old tables: bad"):
        RUN["main"](page, tmp_path, [])
    assert page.read_text("utf-8") == text("| 2× | \\1 |\n\n")


def test_the_manual_has_a_place_for_every_comparison():
    places = set(RUN["PLACE"].findall((ROOT / "docs" / "performance.md").read_text("utf-8")))
    scripts = {script.stem for script in ROOT.glob("benchmarks/*.py")}
    assert {name for name in scripts if "_vs_" in name} <= places <= scripts
