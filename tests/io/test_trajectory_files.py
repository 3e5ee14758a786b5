import io
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim.io import Recording, _trajectory, load_trajectory, save_trajectory

POSITIONS = np.arange(18, dtype=np.float32).reshape(2, 3, 3) / 8
FULL = Recording(
    POSITIONS,
    velocities=-POSITIONS,
    times=np.array([0.1, 0.2]),
    faces=np.array([[0, 1, 2]]),
    rest_positions=np.eye(3, dtype=np.float32),
    pinned=np.array([2]),
    settings={"density": 0.18, "fabric": "crêpe", "gravity": [0, -9.81, 0], "ground": None},
)


def assert_refused(path, message):
    with pytest.raises(ValueError, match=f"{path.name}: .*{message}"):
        load_trajectory(path)


def test_every_field_reads_back_from_exactly_the_path_given(tmp_path):
    save_trajectory(tmp_path / "run", FULL)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    loaded = load_trajectory(tmp_path / "run")
    np.testing.assert_equal(asdict(loaded), asdict(FULL))
    assert (loaded.positions.dtype, loaded.times.dtype) == (np.float32, np.float64)
    with np.load(tmp_path / "run") as plain:
        assert (plain["format"], plain["version"]) == ("jaxsim.trajectory", 1)
        np.testing.assert_array_equal(plain["positions"], POSITIONS)


def test_a_version_1_file_keeps_opening():
    loaded = load_trajectory(Path(__file__).with_name("trajectory_v1.npz"))
    np.testing.assert_equal(asdict(loaded), asdict(FULL))


def test_anything_shaped_like_a_rollout_is_saved(tmp_path):
    positions = jnp.asarray(POSITIONS)
    rollout = SimpleNamespace(positions=positions, velocities=positions, times=jnp.arange(2.0))
    save_trajectory(tmp_path / "a.npz", rollout)
    expected = Recording(POSITIONS, velocities=POSITIONS, times=np.arange(2))
    np.testing.assert_equal(asdict(load_trajectory(tmp_path / "a.npz")), asdict(expected))


def test_numpy_settings_and_an_empty_list_of_pins_are_saved(tmp_path):
    settings = {"drag": np.float32(0.5), "up": np.arange(2)}
    save_trajectory(tmp_path / "a.npz", replace(FULL, pinned=(), settings=settings))
    loaded = load_trajectory(tmp_path / "a.npz")
    assert (loaded.settings, loaded.pinned.tolist()) == ({"drag": 0.5, "up": [0, 1]}, [])


@pytest.mark.parametrize("dtype", ["<f2", ">f4", ">f8", "<i8"])
def test_a_users_own_arrays_load(tmp_path, dtype):
    positions = np.asfortranarray(8 * POSITIONS, dtype)
    np.save(tmp_path / "a.npy", positions)
    np.savez_compressed(tmp_path / "a.npz", positions=positions, notes={"not": "loaded"})
    for name in ("a.npy", "a.npz"):
        loaded = load_trajectory(tmp_path / name)
        np.testing.assert_equal(asdict(loaded), asdict(Recording(8 * POSITIONS)))
        assert loaded.positions.dtype in (np.float32, np.float64)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions": POSITIONS[0]}, r"\(frames, vertices, 3\), but its shape is \(3, 3\)"),
        ({"positions": POSITIONS[:0]}, "empty"),
        ({"positions": np.where(POSITIONS == 2, np.nan, 0)}, "nan at frame 1, vertex 2"),
        ({"positions": np.full((1, 1, 3), 1e300)}, "float32"),
        ({"positions": POSITIONS * 1j}, "real numbers"),
        ({"velocities": POSITIONS[:1]}, r"velocities must have shape \(2, 3, 3\)"),
        ({"rest_positions": np.eye(4, 3)}, r"rest_positions must have shape \(3, 3\)"),
        ({"times": [0.1, 0.1]}, "times must increase"),
        ({"times": [0.1, np.inf]}, "inf at frame 1"),
        ({"faces": [[0, 1, 3]]}, "vertex 3"),
        ({"pinned": [-1]}, "vertex -1"),
        ({"pinned": [True, False, True]}, "integer"),
        ({"settings": "[1]"}, "settings"),
    ],
)
def test_a_broken_rule_is_named_on_saving_and_on_loading(tmp_path, change, message):
    path, arrays = tmp_path / "a.npz", {"positions": POSITIONS} | change
    with pytest.raises(ValueError, match=message):
        save_trajectory(path, Recording(**arrays))
    assert not path.exists()
    np.savez(path, **arrays)
    assert_refused(path, message)


@pytest.mark.parametrize("value", [np.nan, object()])
def test_settings_that_json_cannot_hold_are_refused(tmp_path, value):
    with pytest.raises(ValueError, match="JSON"):
        save_trajectory(tmp_path / "a.npz", replace(FULL, settings={"a": value}))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"format": "jaxsim.trajectory", "version": 2}, "version 2.*Upgrade"),
        ({"format": "jaxsim.trajectory", "positions": POSITIONS}, "version must be"),
        ({"format": "other", "version": 1}, "format is 'other'"),
        ({"x": POSITIONS}, r"no array named 'positions', only \['x'\]"),
        ({"positions": POSITIONS.astype(object)}, "Python objects"),
        ({"positions": POSITIONS, "settings": {"a": 1}}, "JSON string"),
    ],
)
def test_a_foreign_archive_is_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_refused(tmp_path / "a.npz", message)


@pytest.mark.parametrize("save", [np.save, lambda f, x: np.savez_compressed(f, positions=x)])
def test_a_file_cut_at_any_byte_is_refused(tmp_path, save):
    save(whole := io.BytesIO(), POSITIONS)
    for end in range(whole.tell()):
        (tmp_path / "a").write_bytes(whole.getvalue()[:end])
        assert_refused(tmp_path / "a", "")


def test_a_damaged_byte_never_changes_the_positions_silently(tmp_path):
    np.savez_compressed(whole := io.BytesIO(), positions=POSITIONS)
    for at in range(whole.tell()):
        data = bytearray(whole.getvalue())
        data[at] ^= 0x81
        (tmp_path / "a").write_bytes(data)
        try:
            acceptable = np.array_equal(load_trajectory(tmp_path / "a").positions, POSITIONS)
        except ValueError as error:
            acceptable = str(error).startswith(str(tmp_path / "a"))
        assert acceptable


def test_a_header_that_claims_terabytes_is_refused_before_allocating(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6, 3)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        with archive.open("positions.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header)
        archive.extract("positions.npy", tmp_path)
    assert_refused(tmp_path / "a.npz", "12,000,000,000,000 bytes")
    assert_refused(tmp_path / "positions.npy", "12,000,000,000,000 bytes")


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(_trajectory, "MAX_TRAJECTORY_BYTES", 10_000)
    large = np.zeros((100, 100, 3))
    np.savez_compressed(tmp_path / "a.npz", positions=large)
    assert (tmp_path / "a.npz").stat().st_size < 10_000
    assert_refused(tmp_path / "a.npz", "limit")
    with pytest.raises(ValueError, match="limit"):
        save_trajectory(tmp_path / "a.npz", Recording(large))
