import codecs
import re

import jax
import numpy as np
import pytest
from mesh_files import area, area_vectors, assert_refused, corner_uvs, load

OBJ = """\
mtllib missing.mtl
o Größe
v 0 0 0
v 2.5 0 0
v 2.5 1 0
v 0 1 0
vt 0 0
vt 1 0.5
f 1/1 2/2 3/2
f 1/2 3/1 4/1
"""
PLY = """\
ply
format ascii 1.0
comment Größe
element vertex 4
property float x
property float y
property float z
element face 2
property list uchar int vertex_indices
end_header
0 0 0
2.5 0 0
2.5 1 0
0 1 0
3 0 1 2
3 0 2 3
"""
STL = """\
solid Größe
facet normal 0 0 1
outer loop
vertex 0 0 0
vertex 2.5 0 0
vertex 2.5 1 0
endloop
endfacet
facet normal 0 0 1
outer loop
vertex -0 1e-17 0
vertex 2.5 1 0
vertex 0 1 0
endloop
endfacet
endsolid
"""
TEXTS = {"obj": OBJ, "ply": PLY, "stl": STL}
VERTICES = [[0, 0, 0], [2.5, 0, 0], [2.5, 1, 0], [0, 1, 0]]
FACES = [[0, 1, 2], [0, 2, 3]]
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"

SAVINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-8-mark": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: text.replace("ß", "\x85\x0c").encode("latin-1"),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", " \n\t"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "comments": lambda text: text.replace("\n", " # C:\\work\\\n"),
    "capitals": str.upper,
    "no-final-newline": str.rstrip,
}


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_mesh_and_error_line_do_not_depend_on_how_the_text_was_saved(tmp_path, suffix, saving):
    path, text, save = tmp_path / f"a.{suffix.upper()}", TEXTS[suffix], SAVINGS[saving]
    mesh = load(path, save(text))
    assert (mesh.vertices.tolist(), mesh.faces.tolist()) == (VERTICES, FACES)
    line = text[: text.index("2.5 1 0")].count("\n") + 1
    assert_refused(path, save(text.replace("2.5 1 0", "2.5 nan 0")), "nan", line=line)


@pytest.mark.parametrize(("suffix", "line"), [("obj", 4), ("ply", 12), ("stl", 5)])
@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ("-inf 0 0", "-inf"),
        ("1e39 0 0", "float32"),
        ("2,5 0 0", "decimal points"),
        ("1.5x 0 0", "'1.5x' is not a number"),
        ("2.5 0", "numbers"),
    ],
)
def test_a_bad_vertex_is_refused_at_its_line(tmp_path, suffix, line, numbers, message):
    text = TEXTS[suffix].replace("2.5 0 0", numbers)
    assert_refused(tmp_path / f"a.{suffix}", text, message, line=line)


@pytest.mark.parametrize(
    ("suffix", "start"), [("obj", OBJ.encode().rindex(b"f") + 1), ("ply", 1), ("stl", 1)]
)
def test_a_file_cut_at_any_byte_is_refused_at_its_last_line(tmp_path, suffix, start):
    data = TEXTS[suffix].encode().rstrip()
    for end in range(start, len(data)):
        last = len(data[:end].splitlines())
        assert_refused(tmp_path / f"a.{suffix}", data[:end], "", line=last)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "line", "message"),
    [
        ("obj", "4/1", "5/1", 10, "vertex 5, but the file has 4"),
        ("obj", "4/1", "0/1", 10, "vertex 0"),
        ("obj", "4/1", "-5/1", 10, "vertex -5, but only 4"),
        ("obj", "4/1", "4/3", 10, "UV 3"),
        ("obj", "4/1", "4.5/1", 10, "whole numbers"),
        ("obj", "4/1", "9" * 30 + "/1", 10, "whole numbers"),
        ("obj", "4/1\n", "4/1 \\\n", 10, "continued line"),
        ("obj", "4/1\n", "4/1\nvt 0.2", 11, "UV needs 2"),
        ("obj", "4/1\n", "4/1\nf 1//1 2//1 3//1", 11, "normal 1, but the file has 0"),
        ("obj", "v 0 0 0", "v 0 \\\n0 \\\n0\n\nvn 0 nan 0", 7, "nan"),
        ("obj", "vt 1 0.5", "vt 1 inf", 8, "inf"),
        ("obj", "v 0 1 0", "v0 1 0", 6, "not an OBJ statement"),
        ("obj", "v 0 1 0", "v 0 1 0 v 1 1 1", 6, "'v' is not a number"),
        ("obj", "o Größe", "surf 0 1 0 1 1 2 3 4", 2, "free-form"),
        ("ply", "3 0 2 3", "\n3 0 2 4", 17, "vertex 4, but the file has 4"),
        ("ply", "3 0 2 3", "3 0 2 -1", 16, "vertex -1"),
        ("ply", "3 0 2 3", "3 0 2 1.5", 16, "vertex 1.5"),
        ("ply", "3 0 2 3", "2 0 2", 16, "at least 3"),
        ("ply", "3 0 2 3", "3 0 2 3 1", 16, "header lists"),
        ("ply", "3 0 2 3", "99999999999 0 2 3", 16, "header lists"),
        ("ply", "face 2", "face 1", 16, "more records"),
        ("ply", "vertex 4", "vertex 99999999999999", 16, "cut short"),
        ("ply", "vertex 4", "vertex -4", 4, "declaration"),
        ("ply", "float y", "real y", 6, "declaration"),
        ("ply", "float y", "float q", None, "x, y and z"),
        ("ply", "element face", "element edge", None, "no faces"),
        ("stl", "vertex 0 1 0\n", "", 13, "'vertex' here"),
    ],
)
def test_a_fault_is_reported_with_its_line(tmp_path, suffix, old, new, line, message):
    assert_refused(tmp_path / f"a.{suffix}", TEXTS[suffix].replace(old, new), message, line=line)


def test_obj_uvs_are_indexed_apart_from_positions(tmp_path):
    mesh = load(tmp_path / "a.obj", OBJ)
    assert mesh.uvs.tolist() == [[0, 0], [1, 0.5]]
    assert mesh.uv_faces.tolist() == [[0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    "change",
    [
        ("f 1/1 2/2 3/2", "f 1/1 \\\n  2/2\\  \n3/2"),
        ("f 1/1 2/2 3/2", "f -4/-2 -3/-1 +3/2"),
        ("f 1/1 2/2 3/2", "l 1 2 \\\n3\np 4\ns off\nusemtl\nvp 0.1\nf 1/1/ 2/2/ 3/2/"),
        ("v 0 0 0\n", "g C:\\parts\\\nv 0 0 0 0.9 0.1 0.1\n"),
        ("v 2.5 0 0", "v +.25E+001 0. 0 1.0"),
        ("vt 0 0\nvt 1 0.5", "vt 0\nvt 1 0.5 0"),
    ],
)
def test_obj_spellings_of_one_mesh_agree(tmp_path, change):
    clean, other = (load(tmp_path / "a.obj", text) for text in (OBJ, OBJ.replace(*change)))
    assert jax.tree.all(jax.tree.map(np.array_equal, clean, other))


def test_obj_negative_indices_count_back_from_their_own_line(tmp_path):
    mesh = load(tmp_path / "a.obj", 2 * (TRIANGLE + "f -3 -2 -1\n"))
    assert mesh.faces.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_obj_keeps_unused_vertices_and_degenerate_or_repeated_faces(tmp_path):
    mesh = load(tmp_path / "a.obj", f"v 9 9 9\n{TRIANGLE}f 2 3 4\nf 2 3 4\nf 2 2 2 2\n")
    assert len(mesh.vertices) == 4
    assert mesh.faces.tolist() == [[1, 2, 3], [1, 2, 3], [1, 1, 1], [1, 1, 1]]


def test_obj_faces_without_uvs_get_the_origin(tmp_path):
    mesh = load(tmp_path / "a.obj", TRIANGLE + "vt 0.5 1\nf 1 2 3\nf 3/1 2/1 1/1\n")
    assert corner_uvs(mesh).tolist() == [[[0, 0]] * 3, [[0.5, 1]] * 3]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("1//3 3//2 2//1", [[0, 0, 1], [0, 0, 1], [0, 1, 0]]),
        ("1//2 3//2 2//1", None),
        ("1 3 2", None),
    ],
)
def test_obj_normals_are_kept_only_if_each_vertex_has_one(tmp_path, second, expected):
    text = f"{TRIANGLE}vn 0 0 1\nvn 0 1 0\nvn 0 0 1\nf 1//1 2//1 3//2\nf {second}"
    mesh = load(tmp_path / "a.obj", text)
    assert (mesh.normals if mesh.normals is None else mesh.normals.tolist()) == expected
    assert mesh.smooth == (expected is not None)


def polygon(points):
    vertices = "".join(f"v {x} {y} {z}\nvt {x} {y}\n" for x, y, z in points)
    return vertices + "f " + " ".join(f"{i}/{i}" for i in range(1, len(points) + 1))


def star(rng, size):
    angles = (np.arange(size) + rng.uniform(0, 0.9, size)) * 2 * np.pi / size
    return np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.1, 1, (size, 1))


OUTLINES = {
    "dart": [(0, 0), (2, 1), (4, 0), (2, 4)],
    "straight corners": [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)],
    "comb": [
        *[(0, 0), (5, 0), (5, 3), (4, 3), (4, 1), (3, 1)],
        *[(3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)],
    ],
    "two holes": [
        *[(0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1), (0, 0), (5, 0)],
        *[(5, 3), (4, 2), (4, 1), (3, 1), (3, 2), (4, 2), (5, 3), (0, 3)],
    ],
    "star": star(np.random.default_rng(0), 23),
}


@pytest.mark.parametrize("name", OUTLINES)
def test_triangles_cover_a_polygon_from_any_first_corner_in_any_plane(tmp_path, name):
    rng, outline = np.random.default_rng(1), np.array(OUTLINES[name], float)
    x, y = outline.T
    shoelace = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    for first in range(len(outline)):
        axes = np.linalg.qr(rng.normal(size=(3, 2)))[0].T
        points = np.round(np.roll(outline, first, axis=0) @ axes + rng.normal(size=3), 6)
        mesh = load(tmp_path / "a.obj", polygon(points))
        assert len(mesh.faces) == len(outline) - 2
        assert area(mesh) == pytest.approx(shoelace, rel=1e-5)
        assert np.all(area_vectors(mesh) @ np.cross(*axes) > 1e-4)
        np.testing.assert_array_equal(mesh.uv_faces, mesh.faces)


def test_a_polygon_that_crosses_itself_still_uses_every_corner(tmp_path):
    mesh = load(tmp_path / "a.obj", polygon(np.random.default_rng(2).normal(size=(30, 3))))
    assert len(mesh.faces) == 28
    assert np.unique(mesh.faces).tolist() == list(range(30))


def test_an_enormous_polygon_is_refused(tmp_path):
    assert_refused(tmp_path / "a.obj", TRIANGLE + "f" + " 1 2 3" * 10**5, "2,048", line=4)


@pytest.mark.parametrize("suffix", TEXTS)
def test_a_mesh_in_map_coordinates_is_refused_unless_floats_are_wide(tmp_path, suffix):
    far = re.sub(r"(?m)^(v |vertex |)(-?0|2\.5) (\S+) 0$", r"\g<1>\2 \3 4200000.1", TEXTS[suffix])
    assert_refused(tmp_path / f"a.{suffix}", far, "float32 would move them by 0.1 m")
    with jax.enable_x64():
        assert load(tmp_path / f"a.{suffix}", far).vertices[:, 2].tolist() == [4200000.1] * 4
