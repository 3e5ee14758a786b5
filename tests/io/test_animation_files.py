import json
import struct

import numpy as np
import pytest
from mesh_files import corner_uvs

from jaxsim.geometry import triangle_mesh
from jaxsim.io import Recording, load_mesh, save_animation

FACES = np.array([[0, 1, 2], [2, 1, 3]])
# Vertex 1 lies on a UV seam.
MESH = triangle_mesh(
    np.eye(4, 3), FACES, uvs=np.arange(10).reshape(5, 2) / 8, uv_faces=[[0, 1, 2], [2, 4, 3]]
)


def motion(frames):
    return np.random.default_rng(frames).uniform(-1, 1, (frames, 4, 3)).astype(np.float32)


def decode(path):
    """The document and every accessor's values, checked against the container's rules."""
    data = path.read_bytes()
    magic, version, length, size, kind = struct.unpack_from("<4sIII4s", data)
    assert (magic, version, length, size % 4, kind) == (b"glTF", 2, len(data), 0, b"JSON")
    tree, buffer = json.loads(data[20 : 20 + size]), data[28 + size :]
    assert struct.unpack_from("<I4s", data, 20 + size) == (len(buffer), b"BIN\0")

    def view(user, component):
        span = tree["bufferViews"][user["bufferView"]]
        assert span["byteOffset"] % 4 == 0
        dtype = {5125: "<u4", 5126: "<f4"}[component]
        return np.frombuffer(buffer, dtype, span["byteLength"] // 4, span["byteOffset"])

    arrays = []
    for accessor in tree["accessors"]:
        if sparse := accessor.get("sparse"):
            values = np.zeros(accessor["count"])
            rows = view(sparse["indices"], sparse["indices"]["componentType"])
            values[rows] = view(sparse["values"], accessor["componentType"])
        else:
            values = view(accessor, accessor["componentType"]).reshape(accessor["count"], -1)
            assert accessor["min"] == values.min(axis=0).tolist()
            assert accessor["max"] == values.max(axis=0).tolist()
        arrays.append(values)
    return tree, arrays


@pytest.mark.parametrize("frames", [2, 7, 300])
def test_playing_the_file_reproduces_every_frame(tmp_path, frames):
    save_animation(tmp_path / "a.glb", MESH, motion(frames), frame_dt=0.04)
    tree, arrays = decode(tmp_path / "a.glb")
    (animation,) = tree["animations"]
    (channel,) = animation["channels"]
    assert channel["target"]["path"] == "weights"
    sampler = animation["samplers"][channel["sampler"]]
    (primitive,) = tree["meshes"][tree["nodes"][channel["target"]["node"]]["mesh"]]["primitives"]
    targets = np.array([arrays[target["POSITION"]] for target in primitive["targets"]])
    weights = arrays[sampler["output"]].reshape(frames, len(targets))
    played = arrays[primitive["attributes"]["POSITION"]] + np.tensordot(weights, targets, 1)
    faces = arrays[primitive["indices"]].reshape(-1, 3)
    np.testing.assert_allclose(played[:, faces], motion(frames)[:, FACES], rtol=0, atol=2e-7)
    np.testing.assert_allclose(arrays[sampler["input"]][:, 0], 0.04 * np.arange(frames), rtol=1e-7)
    assert tree["materials"][primitive["material"]]["doubleSided"] is True


@pytest.mark.parametrize("frames", [1, 5])
def test_load_mesh_gives_the_first_frame(tmp_path, frames):
    save_animation(tmp_path / "a.glb", MESH, Recording(motion(frames)))
    mesh = load_mesh(tmp_path / "a.glb")
    np.testing.assert_array_equal(mesh.vertices, motion(frames)[0])
    np.testing.assert_array_equal(mesh.faces, FACES)
    np.testing.assert_array_equal(corner_uvs(mesh), corner_uvs(MESH))


def test_a_long_animation_grows_linearly(tmp_path):
    for frames in (500, 1000):
        save_animation(tmp_path / f"{frames}.glb", MESH, motion(frames))
    assert (tmp_path / "1000.glb").stat().st_size < 2.05 * (tmp_path / "500.glb").stat().st_size


@pytest.mark.parametrize(
    ("name", "positions", "frame_dt", "message"),
    [
        ("a.glb", motion(1001), 1, r"at most 1,000\. Pass positions\[::2\]"),
        ("a.glb", motion(2)[:, :3], 1, "3 vertices, but the mesh has 4"),
        ("a.glb", motion(2)[0], 1, "shape"),
        ("a.glb", motion(2) * np.nan, 1, "frame 0, vertex 0"),
        ("a.glb", motion(2), 0, "frame_dt must be positive"),
        ("a.glb", motion(2), 1e-60, "too small"),
        ("a.gif", motion(2), 1, r"must end in \.glb"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, name, positions, frame_dt, message):
    with pytest.raises(ValueError, match=message):
        save_animation(tmp_path / name, MESH, positions, frame_dt=frame_dt)
    assert not list(tmp_path.iterdir())
