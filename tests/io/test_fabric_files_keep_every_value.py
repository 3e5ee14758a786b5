"""A fabric in JSON: what is saved comes back, old files open, and bad values are refused."""

import json
from dataclasses import fields, replace

import jax.numpy as jnp
import numpy as np
import pytest
from cloud_files import refusal, write

from jaxsim import cloth, io

PLAIN = cloth.Fabric(0.2, 100.0, 1e-5)
HEAD = {"format": "jaxsim.fabric", "version": 2, "density": 0.2, "stretch": 100, "bending": 1e-5}
SWITCHES = [field.name for field in fields(PLAIN) if isinstance(field.default, bool)]


def round_trip(folder, fabric):
    io.save_fabric(folder / "fabric.json", fabric)
    return io.load_fabric(folder / "fabric.json")


@pytest.mark.parametrize("name", cloth.FABRICS)
def test_a_preset_comes_back_equal(tmp_path, name):
    assert round_trip(tmp_path, cloth.FABRICS[name]) == cloth.FABRICS[name]


def test_every_field_comes_back_with_all_its_digits(tmp_path):
    values = {field.name: 1 / (3 + i) for i, field in enumerate(fields(PLAIN))}
    values |= {name: not getattr(PLAIN, name) for name in SWITCHES} | {"stiffening": -2.5}
    assert round_trip(tmp_path, cloth.Fabric(**values)) == cloth.Fabric(**values)


def test_values_for_each_face_come_back_as_arrays(tmp_path):
    stretch = jnp.array([100.1, 200.2, 300.3])
    found = round_trip(tmp_path, replace(PLAIN, stretch=stretch, density=jnp.float32(0.25)))
    np.testing.assert_array_equal(found.stretch, stretch)
    assert (found.stretch.shape, found.density, found.warp) == ((3,), 0.25, None)


def test_details_are_kept_under_fit_in_version_2(tmp_path):
    io.save_fabric(tmp_path / "f.json", PLAIN, details={"wind": np.ones(2), "reason": "done"})
    contents = json.loads((tmp_path / "f.json").read_text())
    assert contents.items() >= (HEAD | {"fit": {"wind": [1, 1], "reason": "done"}}).items()
    assert io.load_fabric(tmp_path / "f.json") == PLAIN


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3 fabric.*Upgrade"),
        ({"format": "jaxsim.camera"}, "'jaxsim.camera', not 'jaxsim.fabric'"),
        ({"dampng": 0.1}, "no value called 'dampng'. Is it 'damping'"),
        ({"bending": ...}, "lacks bending"),
        ({"density": None}, "density must be a number.*null"),
        ({"density": "0,2"}, "density must be a number.*0,2"),
        ({"density": True}, "density must be a number.*true"),
        ({"density": []}, "density must be a number"),
        ({"density": [[1]]}, "density must be a number"),
        ({"density": 0}, "density must be positive, but it is 0"),
        ({"stretch": float("nan")}, "stretch must be finite.*nan"),
        ({"stretch": 10**400}, "stretch must be finite.*inf"),
        ({"shear": [1, -2]}, r"shear must be positive, but shear\[1\] is -2"),
        ({"damping": -0.1}, "damping must be non-negative"),
        ({"poisson": 1}, "between -1 and 1"),
        ({"warp": [1, 2], "weft": [1]}, "warp has 2 and weft has 1"),
        *[({name: 1}, f"{name} must be true or false") for name in SWITCHES],
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, change, message):
    contents = {key: value for key, value in (HEAD | change).items() if value is not ...}
    with refusal(tmp_path / "f.json", message):
        io.load_fabric(write(tmp_path / "f.json", json.dumps(contents)))


@pytest.mark.parametrize(
    ("fabric", "details", "error", "message"),
    [
        (replace(PLAIN, bending=np.nan), None, ValueError, "bending must be finite"),
        (cloth.Springs(0.2, 100.0), None, TypeError, "it is a Springs"),
        (PLAIN, {"when": object()}, TypeError, "details must be fit for JSON"),
    ],
)
def test_a_refused_save_leaves_the_old_file(tmp_path, fabric, details, error, message):
    path = write(tmp_path / "f.json", "old")
    with pytest.raises(error, match=message):
        io.save_fabric(path, fabric, details=details)
    assert path.read_text() == "old"
