"""The files in `stored/`, which the first release wrote, open whole."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxsim import cloth, geometry, io
from jaxsim.cli import main

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def jaxsim(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main([*shlex.split(line), "--quiet"]), *capsys.readouterr())


def test_the_trajectory_has_every_array_and_setting():
    loaded = io.load_trajectory(STORED / "trajectory.npz")
    with np.load(STORED / "trajectory.npz") as archive:
        assert loaded.settings == json.loads(archive["settings"].item())
        for name in archive.keys() - {"format", "version", "settings"}:
            np.testing.assert_array_equal(getattr(loaded, name), archive[name], strict=True)


@pytest.mark.parametrize(
    ("name", "stretch", "bending", "damping"),
    [
        ("fabric.json", 100.56027221679688, 9.96771123027429e-05, 0.002),
        ("video-fit/out/fabric.json", 20.615449905395508, 0.00042647551163099706, 0.004),
    ],
)
def test_a_fabric_has_every_value(name, stretch, bending, damping):
    expected = cloth.Fabric(0.2, stretch, bending, poisson=0.3, damping=damping)
    assert io.load_fabric(STORED / name) == expected


def test_the_camera_has_every_value_and_its_masks_every_level():
    folder = STORED / "video-fit"
    video = io.load_video(folder / "masks", camera=folder / "camera.json", masks=True, fps=24)
    for name, value in json.loads((folder / "camera.json").read_text()).items():
        if name not in ("format", "version"):
            np.testing.assert_allclose(getattr(video.camera, name), value, rtol=1e-7)
    levels = [io.load_image(file, srgb=False)[..., 0] for file in sorted(folder.glob("masks/*"))]
    np.testing.assert_array_equal(video.frames, levels)


@pytest.mark.slow
def test_the_trajectory_is_fitted_with_what_it_was_made_with(jaxsim):
    stored = io.load_trajectory(shutil.copy(STORED / "trajectory.npz", "stored.npz"))
    io.save_mesh("stored.obj", geometry.triangle_mesh(stored.rest_positions, stored.faces))
    status, out, _ = jaxsim("fit stored.obj stored.npz --stretch 400 --bending 2e-5")
    assert status == 0
    assert "a vacuum and a drag of 1/s" in out
    fabric = io.load_fabric("jaxsim-fit/fabric.json")
    assert (fabric.wrinkles, fabric.shear, fabric.damping) == (False, None, 0)
    # It was draped with a stiffness error of 10%.
    assert fabric.stretch == pytest.approx(800, rel=0.15)


@pytest.mark.slow
def test_the_unfinished_fit_goes_on_from_its_last_point(jaxsim):
    shutil.copytree(STORED / "video-fit", ".", dirs_exist_ok=True)
    line = Path("command.txt").read_text().removeprefix("jaxsim")
    before = json.loads(Path("out/progress.json").read_text())
    for steps in (3, 4):
        status, out, _ = jaxsim(f"{line} --steps {steps}")
        assert status == 0
        assert f"after {steps} steps ({steps - 1} of them from an earlier run)" in out
    assert json.loads(Path("out/progress.json").read_text())["points"][:3] == before["points"]
    for name in ("fabric.json", "progress.json"):
        kept = Path("out/earlier-1", name).read_bytes()
        assert kept == (STORED / "video-fit/out" / name).read_bytes()
    assert sorted(path.name for path in Path("out").glob("earlier*")) == ["earlier-1", "earlier-2"]
    fabric = io.load_fabric("out/fabric.json")
    assert (fabric.wrinkles, fabric.shear) == (False, None)
    assert fabric.stretch == pytest.approx(20, rel=0.25)
