"""PLY, PCD, NPY and depth images, and the frame that their points come out in."""

import io
import json

import numpy as np
import pytest
from cloud_files import POINTS, load, pcd, ply, refusal, write
from image_files import png

from jaxsim import geometry
from jaxsim.io import load_points

WITH_MISSES = [[np.nan, 1, 2], *POINTS, [0, 0, 0], [1, np.inf, 2], [0, 0, 0], [np.nan] * 3]
PCD_LAYOUTS = ["ascii", "binary", "binary_compressed"]
DEPTHS = np.array([[1000, 0, 2000], [65535, 500, 4000]])[..., None]
CAMERA = (100.0, 50.0, 1.0, 0.5)
SEEN = np.array([[-0.01, -0.01, 1], [0.02, -0.02, 2], [0, 0.005, 0.5], [0.04, 0.04, 4]])


def records(points):
    fields = [("rgb", "<u4"), ("y", "<f4"), ("bins", "<i2", 5), ("x", "<f8"), ("z", "<f4")]
    array = np.zeros(len(points), fields)
    array["x"], array["y"], array["z"] = np.transpose(points)
    return array


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


FILES = {
    **{f"{n}.ply": ply(WITH_MISSES, n) for n in ["ascii", "binary_big_endian"]},
    "little.PLY": ply(WITH_MISSES, "binary_little_endian"),
    **{f"{n}.pcd": pcd(records(WITH_MISSES), n, height=2) for n in PCD_LAYOUTS},
    "padded.pcd": pcd(records(WITH_MISSES), "binary") + bytes(500),
    "plain.npy": npy(np.array(WITH_MISSES)),
    "organised.npy": npy(np.asfortranarray(np.reshape(WITH_MISSES, (2, 4, 3)), ">f4")),
    "coloured.npy": npy(np.hstack([WITH_MISSES, np.full((8, 3), np.nan)])),
    "structured.npy": npy(records(WITH_MISSES).reshape(4, 2)),
}


@pytest.mark.parametrize("name", FILES)
def test_valid_points_are_kept_in_order_and_the_rest_counted(tmp_path, name):
    cloud = load(tmp_path / name, FILES[name])
    assert (cloud.points.tolist(), cloud.points.dtype) == (POINTS, np.float32)
    assert (cloud.dropped, cloud.name, cloud.time) == (5, name, None)


@pytest.mark.parametrize("name", [name for name in FILES if name != "padded.pcd"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    for length in range(0, len(FILES[name]) - 4, 7):
        with pytest.raises(ValueError, match=name):
            load(tmp_path / name, FILES[name][:length])


def test_compressed_pcd_unpacks_long_and_distant_repeats(tmp_path):
    points = np.tile(np.random.default_rng(0).random((40, 3), np.float32), (2, 1))
    cloud = load(tmp_path / "a.pcd", pcd(records(points), "binary_compressed"))
    np.testing.assert_array_equal(cloud.points, points)


def test_a_single_point_at_the_origin_is_real(tmp_path):
    assert load(tmp_path / "a.xyz", "0 0 0\n1 0 0\n").points.tolist() == [[0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("up", ["x", "-x", "y", "-y", "+Z", "-z"])
def test_up_becomes_y_by_a_rotation(tmp_path, up):
    turned = load(tmp_path / "a.npy", npy(np.eye(3)), up=up, scale=2).points / 2
    assert turned["xyz".index(up[-1].lower())].tolist() == [0, -1 if "-" in up else 1, 0]
    assert np.linalg.det(turned) == pytest.approx(1)


def test_scale_comes_first_then_the_pose_then_up(tmp_path):
    quarter_about_z = [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]]
    cloud = load(tmp_path / "a.xyz", "100 200 300", scale=0.01, to_world=quarter_about_z, up="z")
    assert cloud.points.tolist() == [[8, 33, -21]]


def test_far_points_are_refused_with_a_shift_that_keeps_their_digits(tmp_path):
    path = write(tmp_path / "a.xyz", "500000.001 4100000.002 3\n500000.101 4100000.202 3\n")
    with refusal(path, r"translate\(\(-500000.0, -4100000.0, -3.0\)\)"):
        load_points(path)
    cloud = load_points(path, to_world=geometry.translate((-500000.0, -4100000.0, -3.0)))
    np.testing.assert_allclose(cloud.points, [[0.001, 0.002, 0], [0.101, 0.202, 0]], atol=1e-7)


@pytest.mark.parametrize("intrinsics", [CAMERA, [[100, 0, 1], [0, 50, 0.5], [0, 0, 1]]])
def test_depths_in_millimetres_unproject_along_opencv_axes(tmp_path, intrinsics):
    cloud = load(tmp_path / "d.png", png(DEPTHS, 16), intrinsics=intrinsics)
    np.testing.assert_allclose(cloud.points, SEEN, rtol=1e-6)
    assert cloud.dropped == 2


def test_skewed_depths_project_back_to_their_pixels(tmp_path):
    k = np.array([[100, 7, 1], [0, 50, 0.5], [0, 0, 1]])
    pixels = load(tmp_path / "d.png", png(DEPTHS, 16), intrinsics=k, depth_unit=1e-4).points @ k.T
    np.testing.assert_allclose(pixels[:, 2], [0.1, 0.2, 0.05, 0.4], rtol=1e-6)
    expected = [[0, 0], [2, 0], [1, 1], [2, 1]]
    np.testing.assert_allclose(pixels[:, :2] / pixels[:, 2:], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "factor"),
    [
        ({"intrinsic_matrix": [100, 0, 0, 0, 50, 0, 1, 0.5, 1]}, 1),
        ({"intrinsic_matrix": [100, 0, 0, 0, 50, 0, 1, 0.5, 1], "depth_scale": 5000}, 0.2),
        ({"fx": 100, "fy": 50, "ppx": 1, "ppy": 0.5, "coeffs": [0] * 5}, 1),
        ({"fx": 100, "fy": 50, "cx": 1, "cy": 0.5, "depth_scale": 0.00025}, 0.25),
    ],
)
def test_intrinsics_are_found_beside_the_image(tmp_path, fields, factor):
    write(tmp_path / "intrinsics.json", json.dumps({"width": 3, "height": 2} | fields))
    cloud = load(tmp_path / "d.png", png(DEPTHS, 16))
    np.testing.assert_allclose(cloud.points, SEEN * factor, rtol=1e-6)


@pytest.mark.parametrize("scale", [0.1, 1.0, 10.0])
def test_bops_millimetres_a_level_are_refused_until_the_unit_is_given(tmp_path, scale):
    fields = {"fx": 60, "fy": 60, "cx": 1, "cy": 1, "depth_scale": scale}
    write(tmp_path / "intrinsics.json", json.dumps(fields))
    path = write(tmp_path / "d.png", png(np.full((2, 3, 1), round(800 / scale)), 16))
    with refusal(path, "implausible.*depth_unit"):
        load_points(path)
    np.testing.assert_allclose(load_points(path, depth_unit=scale / 1000).points[:, 2], 0.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "width": 640, "height": 480}', "for 640 × 480"),
        ('{"fx": 1}', "intrinsics.json: it has no 'fy'"),
        ('{"intrinsic_matrix": [1, 2]}', "intrinsics.json: a value is wrong"),
        ('{\n"fx": 1,,}', "intrinsics.json, line 2: it is not valid JSON"),
    ],
)
def test_wrong_intrinsics_files_are_refused(tmp_path, text, message):
    write(tmp_path / "intrinsics.json", text)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "d.png", png(DEPTHS, 16))


BINARY_PCD = FILES["binary.pcd"]
FAULTY = {
    "eight.png": (png(DEPTHS % 256, 8), "8-bit samples.*16-bit grey"),
    "colour.png": (png(np.tile(DEPTHS, 3), 16), "in colour"),
    "uncalibrated.png": (png(DEPTHS, 16), "Pass intrinsics="),
    "cut.png": (png(DEPTHS, 16)[:-20], "cut short"),
    "huge.png": (png(DEPTHS, 16, size=(5000, 5000)), "25,000,000 pixels, but the limit"),
    "pickled.npy": (npy(np.array([{}, {}])), "Python objects"),
    "transposed.npy": (npy(np.ones((3, 10))), r"shape \(3, 10\).*Transpose"),
    "depths.npy": (npy(np.ones((48, 64))), r"shape \(48, 64\)"),
    "complex.npy": (npy(np.ones((4, 3), complex)), "real numbers"),
    "fields.npy": (npy(np.ones(4, [("x", "f4"), ("y", "f4")])), "fields x, y and z"),
    "misses.npy": (npy(np.zeros((4, 3))), "no valid points, and 4 invalid"),
    "vast.npy": (npy(np.full((4, 3), 1e300)), "too large for float32"),
    "long.pcd": (BINARY_PCD + b"more", "do not match the header"),
    "huge.pcd": (
        BINARY_PCD.replace(b"WIDTH 4", b"WIDTH 10000000").replace(b"TS 8", b"TS 20000000"),
        "20,000,000 points, but the limit",
    ),
    "lines.xyz": (b"\n" * 5_000_001, "5,000,001 lines, but the limit"),
    "scan.las": (b"LASF", "suffix '.las'"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_faults_are_named(tmp_path, name):
    with refusal(tmp_path / name, FAULTY[name][1]):
        load(tmp_path / name, FAULTY[name][0])


def test_a_file_past_the_limit_is_refused_by_its_size(tmp_path):
    with open(tmp_path / "a.ply", "wb") as file:
        file.truncate(2**28 + 1)
    with refusal(tmp_path / "a.ply", "limit is 256 MiB"):
        load_points(tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"up": "w"}, "up must be one of"),
        ({"scale": -1}, "scale must be positive"),
        ({"depth_unit": 0}, "depth_unit must be positive"),
        ({"to_world": np.diag([1, 1, -1, 1])}, "mirrored"),
        ({"intrinsics": (1, 2, 3)}, r"\(fx, fy, cx, cy\) or 3×3"),
        ({"intrinsics": [[9, 0, 0], [0, 9, 0], [4, 3, 1]]}, "transposed"),
    ],
)
def test_wrong_arguments_are_named(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "a.xyz", "1 2 3", **options)
