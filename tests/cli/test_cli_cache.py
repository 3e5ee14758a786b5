"""A command that is run again compiles nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest

from jaxsim import geometry, io
from jaxsim.cli import _cache

DRAPE = "drape sheet.obj --frames 2 --substeps 60 --quiet"


@pytest.fixture
def jaxsim(tmp_path):
    """Runs a command in a process of its own, and returns the cache's entries."""
    io.save_mesh(tmp_path / "sheet.obj", geometry.grid_mesh(3, 3, size=(0.5, 0.5)))
    plain = {name: value for name, value in os.environ.items() if "_CACHE" not in name}

    def run(line, **settings):
        done = subprocess.run(
            [sys.executable, "-m", "jaxsim", *line.split()],
            env=plain | {"XDG_CACHE_HOME": str(tmp_path / "cache")} | settings,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return {entry: entry.stat().st_mtime_ns for entry in tmp_path.rglob("*-cache")}

    return run


@pytest.mark.slow
def test_a_second_run_compiles_nothing_and_a_damaged_cache_heals(jaxsim, tmp_path):
    def positions():
        return io.load_trajectory(tmp_path / "jaxsim-drape" / "trajectory.npz").positions

    entries, first = jaxsim(DRAPE), positions()
    assert entries
    assert jaxsim(DRAPE) == entries
    np.testing.assert_allclose(positions(), first, atol=1e-7)

    for entry in entries:
        entry.write_bytes(b"cut short")
    assert all(entry.read_bytes() != b"cut short" for entry in jaxsim(DRAPE))
    np.testing.assert_allclose(positions(), first, atol=1e-7)


@pytest.mark.validate
def test_a_second_demo_compiles_nothing(jaxsim):
    entries = jaxsim("demo --quiet")
    assert entries
    assert jaxsim("demo --quiet") == entries


@pytest.mark.validate
def test_jax_s_own_settings_move_the_cache_or_turn_it_off(jaxsim, tmp_path):
    assert not jaxsim(DRAPE, JAX_ENABLE_COMPILATION_CACHE="false")
    entries = jaxsim(DRAPE, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "mine"))
    assert {entry.parent.name for entry in entries} == {"mine"}


def test_a_full_cache_is_emptied_and_one_with_no_place_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(_cache, "_MOST_BYTES", 10)
    entry = _cache._folder() / "entry"
    entry.write_bytes(bytes(10))
    assert list(_cache._folder().iterdir()) == [entry]
    entry.write_bytes(bytes(11))
    assert not list(_cache._folder().iterdir())

    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert _cache._folder() is None
