import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxsim.geometry import compose, grid_mesh, rotate, scale, translate, triangle_mesh

POINTS = [[0.0, 0.0, 0.0], [1.0, 0.2, 0.0], [0.1, 1.0, 0.5]]
FACES = [[0, 1, 2]]


def unit_normals(mesh):
    a, b, c = np.asarray(mesh.vertices)[np.asarray(mesh.faces)].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def shaded_triangle():
    normal = unit_normals(triangle_mesh(POINTS, FACES))
    return triangle_mesh(POINTS, FACES, normals=np.repeat(normal, 3, axis=0), smooth=True)


def test_triangle_mesh_keeps_order_and_turns_integers_into_floats():
    mesh = triangle_mesh([[0, 0, 0], [5, 5, 5], [1, 0, 0], [0, 1, 0]], [[3, 0, 2]])
    assert (mesh.vertices.dtype, mesh.faces.dtype) == (jnp.float32, jnp.int32)
    assert mesh.vertices.tolist() == [[0, 0, 0], [5, 5, 5], [1, 0, 0], [0, 1, 0]]
    assert mesh.faces.tolist() == [[3, 0, 2]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mesh_follows_the_dtype_of_its_vertices(float64, dtype):
    mesh = triangle_mesh(np.array(POINTS, dtype), FACES, uvs=np.eye(3, 2), normals=np.eye(3))
    moved = mesh.transformed(rotate((0, 1, 0), 0.3))
    assert {moved.vertices.dtype, moved.uvs.dtype, moved.normals.dtype} == {np.dtype(dtype)}


def test_uvs_follow_the_vertices_unless_indexed_separately():
    assert triangle_mesh(POINTS, FACES, uvs=np.eye(3, 2)).uv_faces.tolist() == FACES
    mesh = triangle_mesh(POINTS, FACES, uvs=np.eye(2), uv_faces=[[1, 1, 0]])
    assert mesh.uv_faces.tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"vertices": np.zeros((3, 2))}, ValueError, r"vertices .* \(3, 2\)"),
        ({"vertices": [[0, 0, 0], [1, 0]]}, ValueError, "rows differ"),
        ({"vertices": [[0, 0, 0], [1, np.nan, 0], [0, 1, 0]]}, ValueError, r"vertices\[1, 1\]"),
        ({"vertices": [["a"] * 3] * 3}, TypeError, "real numbers"),
        ({"faces": [[0, 1, 3]]}, ValueError, "vertex 3, but the mesh has 3"),
        ({"faces": [[0, 1, -1]]}, ValueError, "vertex -1"),
        ({"faces": [[0, 1, 2, 0]]}, ValueError, r"faces .* \(1, 4\)"),
        ({"faces": [[0.0, 1.0, 2.0]]}, TypeError, "integer indices"),
        ({"normals": np.eye(2, 3)}, ValueError, "normals"),
        ({"uvs": np.eye(2)}, ValueError, "2 rows for 3 vertices"),
        ({"uv_faces": FACES}, ValueError, "without the uvs"),
        ({"uvs": np.eye(2), "uv_faces": FACES}, ValueError, "UV 2"),
        ({"uvs": np.eye(2), "uv_faces": [[0, 1]]}, ValueError, "shape of faces"),
    ],
)
def test_triangle_mesh_names_what_is_wrong(change, error, message):
    with pytest.raises(error, match=message):
        triangle_mesh(**{"vertices": POINTS, "faces": FACES} | change)


def test_triangle_mesh_points_traced_callers_to_with_vertices():
    with pytest.raises(TypeError, match="with_vertices"):
        jax.jit(lambda points: triangle_mesh(points, FACES))(jnp.array(POINTS))


def test_with_vertices_traces_and_drops_stale_normals():
    moved = jax.jit(lambda mesh: mesh.with_vertices(2 * mesh.vertices))(shaded_triangle())
    np.testing.assert_allclose(moved.vertices, 2 * np.array(POINTS), rtol=1e-6)
    assert moved.normals is None
    assert moved.smooth is True


def test_grid_is_numbered_by_rows_and_faces_up():
    mesh = grid_mesh(4, 3, size=(3.0, 1.0))
    expected = [[ix, 0, iz / 2] for iz in range(3) for ix in range(4)]
    assert mesh.vertices.tolist() == expected
    np.testing.assert_allclose(mesh.uvs, np.array(expected)[:, ::2] / [3, 1], rtol=1e-6)
    assert unit_normals(mesh).tolist() == [[0, 1, 0]] * 12


def test_grid_diagonals_are_mirrored_from_row_to_row():
    faces = grid_mesh(3, 3).faces.tolist()
    edges = [(face[i - 1], face[i]) for face in faces for i in range(3)]
    assert len(set(edges)) == len(edges)
    diagonals = {(a, b) for a, b in edges if a < b and a % 3 != b % 3 and a // 3 != b // 3}
    assert diagonals == {(0, 4), (1, 5), (4, 6), (5, 7)}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grid_mesh(1, 2), ValueError, "nx must be at least 2"),
        (lambda: grid_mesh(2, 2.0), TypeError, "nz must be an integer"),
        (lambda: grid_mesh(2, 2, size=(1, 0)), ValueError, "size must be positive"),
        (lambda: translate((1, 2)), ValueError, "offset"),
        (lambda: rotate((0, 0, 0), 1), ValueError, "axis must be a direction"),
        (lambda: rotate((0, 0, 1), np.inf), ValueError, "angle must be finite"),
        (lambda: scale((1, 2)), ValueError, "factor"),
        (lambda: shaded_triangle().transformed(np.eye(3)), ValueError, "matrix"),
        (lambda: shaded_triangle().with_vertices(np.eye(4, 3)), ValueError, "vertices"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_rotation_matches_scipy_for_an_axis_of_any_length():
    rng = np.random.default_rng(0)
    axes, angles = 3 * rng.normal(size=(20, 3)), rng.uniform(-7, 7, 20)
    vectors = axes / np.linalg.norm(axes, axis=1, keepdims=True) * angles[:, None]
    matrices = jax.jit(jax.vmap(rotate))(axes, angles)
    expected = Rotation.from_rotvec(vectors).as_matrix()
    np.testing.assert_allclose(matrices[:, :3, :3], expected, atol=1e-6)


def test_transforms_apply_from_right_to_left():
    matrix = translate((1, 2, 3)) @ rotate((0, 0, 1), np.pi / 2) @ scale((2, 3, 4)) @ scale(0.5)
    moved = triangle_mesh(np.eye(3), FACES).transformed(matrix)
    np.testing.assert_allclose(moved.vertices, [[1, 3, 3], [-0.5, 2, 3], [1, 2, 5]], atol=1e-6)


@pytest.mark.parametrize("mirror", [1, -1])
def test_normals_follow_the_inverse_transpose(mirror):
    matrix = np.eye(4)
    matrix[:3] = [[2 * mirror, 0.5, 0, 1], [0.3 * mirror, 1, 0.7, 2], [0, -0.2, 3, 3]]
    mesh = shaded_triangle()
    expected = np.asarray(mesh.normals) @ np.linalg.inv(matrix[:3, :3])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(mesh.transformed(matrix).normals, expected, atol=1e-6)


def test_derivatives_in_both_modes_match_finite_differences(float64):
    mesh = shaded_triangle()

    @jax.jit
    def posed(x):
        matrix = translate(x[:3]) @ rotate(x[3:6], x[6]) @ scale(x[7:10]) @ scale(x[10])
        moved = mesh.with_vertices(x[11:].reshape(3, 3)).transformed(matrix)
        return jnp.concatenate([moved.vertices, mesh.transformed(matrix).normals]).ravel()

    x = np.random.default_rng(1).uniform(0.5, 1.5, 20)
    jacobians = [jax.jit(mode(posed)) for mode in (jax.jacfwd, jax.jacrev)]
    for angle in (0.0, 0.8):
        x[6] = angle
        expected = np.stack([(posed(x + h) - posed(x - h)) / 2e-6 for h in 1e-6 * np.eye(20)], 1)
        for jacobian in jacobians:
            np.testing.assert_allclose(jacobian(x), expected, atol=1e-7)


def test_compose_multiplies_at_full_precision_on_any_device():
    def placed(angle):
        return compose(translate((1, 2, 3)), rotate((0, 0, 1), angle))

    point = np.array([1.0, 0, 0, 1])
    np.testing.assert_allclose(np.asarray(placed(np.pi / 2)) @ point, [1, 3, 3, 1], atol=1e-6)
    for mode in jax.jacfwd, jax.jacrev:
        np.testing.assert_allclose(np.asarray(mode(placed)(0.0)) @ point, [0, 1, 0, 0], atol=1e-6)
        text = jax.jit(mode(placed)).trace(0.0).lower(lowering_platforms=("cuda",)).as_text()
        assert text.count("dot_general") == text.count("[HIGHEST, HIGHEST]") > 0
    with pytest.raises(ValueError, match=r"matrices\[1\] must have shape \(4, 4\)"):
        compose(np.eye(4), np.eye(3))
