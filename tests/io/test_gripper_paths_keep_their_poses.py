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


@pytest.mark.parametrize(
    "stem", ["r", "transform.rotation.", "rotation.", "ee_q", "ori_", "o", "tcp_quat_", "Rot"]
)
def test_four_names_with_one_stem_are_a_quaternion(tmp_path, stem):
    text = table(",".join(stem + axis for axis in "wxyz"), [[np.cos(0.25), 0, 0, np.sin(0.25)]])
    np.testing.assert_allclose(load(tmp_path, text).rotations, [[0, 0, 0.5]])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("yaw", [0.5]),
        ("ee_roll,ee_pitch,ee_yaw", [0, 0, 0.5]),
        ("rotation.x,rotation.y,rotation.z", [0, 0, 0.5]),
        ("a,b,c", [45, 0, 0]),
        ("q0,q1,q2,q3", [1, 0, 0, 0]),
        ("r11,r12,r13", [1, 0, 0]),
        ("one,two,three,four", [0.6, 0, 0, 0.8]),
        ("angle,rx,ry,rz", [0.5, 0, 0, 1]),
        ("gripper_width", [0.05]),
        ("state", [1]),
        ("is_open", [1]),
        ("mode", ["opened"]),
    ],
)
def test_a_pose_or_state_that_is_not_understood_is_refused_by_name(tmp_path, header, row):
    with refusal(tmp_path / "gripper.csv", f"'{header.split(',')[0]}'.* may be", 1):
        load(tmp_path, table(header, [row]))


def test_a_switch_that_changes_is_refused_under_any_name(tmp_path):
    with refusal(tmp_path / "gripper.csv", "'button' may be the gripper's state", 1):
        load(tmp_path, table("button", [[1], [0], [0]]))
    assert load(tmp_path, table("valid,controller", [[1, "left"]] * 3)).closed.all()


def test_open_and_closed_are_read_under_any_name_and_other_columns_do_no_harm(tmp_path):
    rows = [["closed", 1.5, 0.1, 80, "ok"], ["open", 2.5, 0.2, 79, "ok"]]
    path = load(tmp_path, table("state,force_z,angular_velocity_x,battery,note", rows))
    assert path.closed.tolist() == [True, False]


@pytest.mark.parametrize("name", ["millis", "timeMs", "t.ms", "TimeInMilliseconds", "ms"])
def test_a_unit_of_time_is_found_in_its_name(tmp_path, name):
    assert load(tmp_path, f"{name},x,y,z\n0,0,1,0\n50,0,1,0\n").times.tolist() == [0, 0.05]


@pytest.mark.parametrize("note", ['"start; jaws open"', "a|b", "take #2"])
def test_a_first_row_with_a_note_is_a_row(tmp_path, note):
    text = f"note,t,x,y,z,closed\n{note},0,0,1,0,0\n,0.1,0.01,1,0,1\n,0.2,0.02,1,0,1\n"
    assert load(tmp_path, text).closed.tolist() == [False, True, True]


def test_the_other_columns_show_that_a_point_groups_thousands(tmp_path):
    text = "t [ms];x;y;z\n500;0,5;1;0\n1.000;0,25;1;0\n"
    assert load(tmp_path, text).times.tolist() == [0.5, 1]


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
