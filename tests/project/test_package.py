"""The package as it is imported and installed."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_import_changes_no_setting_starts_no_backend_and_defers_heavy_libraries():
    script = """
import sys, jax, optax, chex
before = dict(jax.config.values)
from jaxsim import *
import jaxsim.cli
print(all(jax.config.values[name] == value for name, value in before.items()),
      jax._src.xla_bridge.backends_are_initialized())
print(sorted({"matplotlib", "PIL", "bs4", "imagecodecs", "OpenEXR"} & set(sys.modules)))
"""
    assert python("-c", script).split() == ["True", "False", "[]"]


@pytest.mark.parametrize("package", ["jax", "jaxlib"])
def test_no_release_that_miscompiles_can_be_installed(package):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (x.specifier for x in map(Requirement, listed) if x.name == package)
    releases = ["0.10.1", "0.10.2", "0.11.2", "0.12.0", "0.12.0.1", "0.12.1", "0.12.2"]
    assert list(allowed.filter(releases)) == ["0.10.1", "0.11.2", "0.12.2"]


@pytest.mark.validate
def test_wheel_runs_the_demo_in_any_folder(tmp_path):
    python("-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    (wheel,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--target", site, wheel)
    assert (site / "jaxsim" / "py.typed").exists()
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in python("-c", "import jaxsim; print(jaxsim.__file__)", **options)
    assert "Converged" in python(site / "bin" / "jaxsim", "demo", **options)
    assert (tmp_path / "jaxsim-demo" / "drape.html").exists()
