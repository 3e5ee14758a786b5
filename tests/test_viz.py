"""Pictures, read back with Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

from jaxsim import geometry, viz

SHEET = geometry.grid_mesh(3, 3)
FALL = np.asarray(SHEET.vertices) - np.arange(60)[:, None, None] * [0, 0.05, 0]


def test_gif_shows_the_motion_in_real_time(tmp_path):
    viz.save_gif(tmp_path / "fall.gif", SHEET, FALL, size=100)
    rows, milliseconds = [], 0
    with Image.open(tmp_path / "fall.gif") as gif:
        for frame in ImageSequence.Iterator(gif):
            rows.append(np.nonzero(np.asarray(frame.convert("L")) < 200)[0].mean())
            milliseconds += frame.info["duration"]
    assert milliseconds == 1000
    assert (np.diff(rows) > 0).all()


@pytest.mark.parametrize("top", [0, 1])
def test_nearer_face_hides_the_farther_and_the_two_sides_differ(tmp_path, top):
    level = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0]])
    vertices = np.concatenate([np.add(level, [0, 0.05 * (i == top), 0]) for i in range(2)])
    mesh = geometry.triangle_mesh(vertices, [[0, 1, 2], [5, 4, 3]])  # one faces up, one down
    viz.save_gif(tmp_path / "two.gif", mesh, vertices[None])
    with Image.open(tmp_path / "two.gif") as gif:
        red, _, blue = np.asarray(gif.convert("RGB"), float).mean(axis=(0, 1))
    assert (blue > red) == (top == 0)


def test_labels_with_markup_stay_text(tmp_path):
    viz.plot_losses([3, 0, -1], label=r"$\nonsense{$").save(tmp_path / "loss.png")
    with Image.open(tmp_path / "loss.png") as picture:
        assert picture.convert("L").getextrema() == (0, 255)


def test_comparison_colours_the_pose_that_misses(tmp_path):
    viz.plot_comparison(FALL[0], FALL[1], FALL[0], mesh=SHEET).save(tmp_path / "fit.png")
    with Image.open(tmp_path / "fit.png") as picture:
        pixels = np.asarray(picture.convert("RGB"), int)
    red = (pixels[..., 0] > pixels[..., 1] + 60).sum(axis=0)
    _, before, after = (part.sum() for part in np.array_split(red[: int(0.88 * len(red))], 3))
    assert before > 1000 > after


@pytest.mark.parametrize("positions", [FALL[0], FALL[:0], FALL[:, :4], FALL * np.nan])
def test_undrawable_positions_are_refused_and_nothing_is_written(tmp_path, positions):
    with pytest.raises(ValueError, match="positions must"):
        viz.save_gif(tmp_path / "bad.gif", SHEET, positions)
    assert not list(tmp_path.iterdir())
