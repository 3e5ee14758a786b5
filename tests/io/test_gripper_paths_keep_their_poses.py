"""A gripper's times, positions, rotations and state, from CSV."""

import numpy as np
import pytest
from cloud_files import refusal, write
from scipy.spatial.transform import Rotation

from jaxsim.io import load_gripper_path


def load(folder, text, **options):
    return load_gripper_path(write(folder / "gripper.csv", text), **options)


def table(header, values):
    lines = [f"{t},0,0,0,{','.join(map(str, row))}" for t, row in enumerate(values)]
    return "\n".join([f"t,x,y,z,{header}", *lines])


@pytest.mark.parametrize(
    "text",
    [
        "t,x,y,z\n0,1,2,3\n0.5,4,5,6.5\n",
        "0 1 2 3\n0.5 4 5 6.5\n",
        "Run 7\nZ;Time;X;Y;\n3;0;1;2;\n;;;;\n6,5;0,5;4;5;\n",
        "time [ms],pos_x [cm],pos_y [cm],pos_z [cm]\n0,100,200,300\n500,400,500,650\n",
        "# timestamp tx ty tz\n0 1 2 3\n0.5 4 5 6.5\n",
    ],
)
def test_a_bare_path_does_not_turn_and_is_closed(tmp_path, text):
    path = load(tmp_path, text)
    assert path.times.tolist() == [0, 0.5]
    assert path.positions.tolist() == [[1, 2, 3], [4, 5, 6.5]]
    assert path.rotations.tolist() == [[0, 0, 0]] * 2
    assert (path.closed.tolist(), path.closed.dtype) == ([True, True], bool)


def test_quaternions_are_read_by_name(tmp_path):
    turns = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(30, 3)) * 2)
    path = load(tmp_path, table("qw,qx,qy,qz", np.roll(turns.as_quat(), 1, axis=1)))
    found = Rotation.from_rotvec(path.rotations).as_matrix()
    np.testing.assert_allclose(found, turns.as_matrix(), atol=1e-12)


@pytest.mark.parametrize("header", ["qx,qy,qz,qw", "rx,ry,rz", "rx (°),ry (°),rz (°)"])
def test_a_steady_spin_has_no_jump_at_half_a_turn(tmp_path, header):
    spin = np.outer(np.arange(20) * 0.5, [0.6, 0, -0.8])
    turns = Rotation.from_rotvec(spin)
    values = turns.as_quat(True) if "q" in header else turns.as_rotvec(degrees="°" in header)
    np.testing.assert_allclose(load(tmp_path, table(header, values)).rotations, spin, atol=1e-12)


def test_up_turns_positions_and_axes_and_scale_only_positions(tmp_path):
    path = load(tmp_path, "t,x,y,z,rx,ry,rz\n0,100,200,300,0,0,0.5\n", scale=0.01, up="z")
    assert (path.positions.tolist(), path.rotations.tolist()) == ([[1, 3, -2]], [[0, 0.5, 0]])


@pytest.mark.parametrize("states", ["0 1", "FALSE TRUE", "open closed", "0.000e+00 1.000e+00"])
def test_closed_may_be_a_number_or_a_word(tmp_path, states):
    path = load(tmp_path, table("closed", [[state] for state in states.split()]))
    assert path.closed.tolist() == [False, True]


@pytest.mark.parametrize("header", ["yaw", "gripper_width"])
def test_a_pose_or_state_that_is_not_read_is_warned_of(tmp_path, header):
    with pytest.warns(UserWarning, match=f"'{header}' is not read"):
        load(tmp_path, table(header, [[0.5]]))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("t,x,y,z\n", None, "no rows"),
        ("x,y,z\n1,2,3\n", 1, "no column t"),
        ("0,1,2,3,0,0,0,1\n", 1, "8 columns, and no header"),
        ("t,x,y,z\n0,1,2,3\n0,1,2,3\n", 3, "times must increase"),
        ("t,x,y,z\n0,1,2,3\n1,1,,3\n", 3, "lacks a number"),
        (table("qx,qy,qz", [[0, 0, 0]]), 1, "no column qw"),
        (table("qx,qy,qz,qw", [[0, 0, 0, 0]]), 2, "length is not 1"),
        (table("rx,ry,rz", [[0, 0, 0], [0, 90, 0]]), 3, r"rx \[deg\]"),
        (table("closed", [[0.4]]), 2, "0 or 1.*'0.4'"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, text, line, message):
    with refusal(tmp_path / "gripper.csv", message, line):
        load(tmp_path, text)
