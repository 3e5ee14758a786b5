"""Which files of a folder are frames, their order and their times."""

import pytest
from cloud_files import ply, refusal, write

from jaxsim.io import load_points

FRAMES = ["frame1.xyz", "frame2.xyz", "frame10.xyz"]
GRIPPER = "t,x,y,z\n0,1,2,3\n1,1,2,3\n"


def fill(folder, names):
    for number, name in enumerate(names):
        write(folder / name, ply([[number, 1, 1]], "ascii") if ".ply" in name else f"{number} 1 1")
    return folder


def names_in(folder, **options):
    return [cloud.name for cloud in load_points(folder, **options)]


@pytest.mark.parametrize(
    "names",
    [
        FRAMES,
        ["Frame_1.ply", "frame2.CSV", "FRAME 010.xyz"],
        ["0.xyz", "0.05.xyz", "0.1.xyz", "0.25.xyz", "2.xyz", "10.0.xyz"],
        ["1700000000.099999999.xyz", "1700000000.1.xyz", "1700000000.100000001.xyz"],
        ["take2_9.xyz", "take2_10.xyz", "take10_1.xyz"],
        ["10.5.9.xyz", "10.5.10.xyz", "10.10.1.xyz"],
        ["a.xyz", "B.xyz", "c.xyz"],
        ["gripper_test1.csv", "gripper_test2.csv"],
    ],
)
def test_frames_come_in_natural_order(tmp_path, names):
    clouds = load_points(fill(tmp_path, names))
    assert isinstance(clouds, tuple)
    found = [(cloud.name, cloud.points[0, 0], cloud.time) for cloud in clouds]
    assert found == [(name, number, None) for number, name in enumerate(names)]


@pytest.mark.parametrize("frames", [["f1.csv", "f2.csv"], ["f1.ply"], ["a.csv", "b.csv"]])
def test_litter_and_side_files_are_not_frames(tmp_path, frames):
    for name in [".DS_Store", "._f1.csv", "~$f1.csv", "Thumbs.db", "README.txt", "cloth.obj"]:
        write(tmp_path / name, b"\0")
    for name in ["gripper.csv", "path.csv", "arm2.csv"]:
        write(tmp_path / name, GRIPPER)
    (tmp_path / "__MACOSX").mkdir()
    assert names_in(fill(tmp_path, frames)) == frames


def test_a_file_of_another_kind_with_no_number_is_not_a_frame(tmp_path):
    assert names_in(fill(tmp_path, [*FRAMES, "cloth.ply", "preview.png"])) == FRAMES


@pytest.mark.parametrize("other", ["background.xyz", "colour1.png", "frame01.xyz", "frame1.ply"])
def test_mixed_files_are_refused_until_a_pattern_chooses(tmp_path, other):
    fill(tmp_path, [*FRAMES, other])
    with refusal(tmp_path, f"{other}.*pattern="):
        load_points(tmp_path)
    assert names_in(tmp_path, pattern="frame[1-9]*.xyz") == FRAMES


def test_a_folder_without_frames_is_refused(tmp_path):
    with refusal(tmp_path, "no frames"):
        load_points(tmp_path)
    with pytest.raises(FileNotFoundError):
        load_points(tmp_path / "absent")


def test_a_frame_with_no_valid_point_is_empty(tmp_path):
    for name, text in {"1.xyz": "nan 1 1", "2.xyz": "", "3.csv": "x,y,z\n"}.items():
        write(tmp_path / name, text)
    write(tmp_path / "4.ply", ply([], "binary_little_endian"))
    found = [(cloud.points.shape, cloud.dropped) for cloud in load_points(tmp_path)]
    assert found == [((0, 3), 1), ((0, 3), 0), ((0, 3), 0), ((0, 3), 0)]


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.04\n1.5\n",
        "0\n0.0\n0.04\n1.5\n",
        "0\n0,04\n1,5\n",
        "Time (s)\n0,00\n0,04\n1,50\n",
        "timestamp_ms\n0\n40\n1500\n",
        "frame10.xyz,1.5\nframe1.xyz,0\nframe2.xyz,0.04\n",
        "file;time\nFrame1;0\nFrame2;0,04\nFrame10;1,5\n",
        "# timestamp filename\n0 depth/frame1.xyz\n0.04 depth/frame2.xyz\n1.5 depth\\frame10.xyz",
        "0,0.0\n1,0.04\n2,1.5\n",
        "frame,t\n10,1.5\n2,0.04\n1,0\n",
        ",time,exposure\n0,0,9\n1,0.04,9\n2,1.5,9\n",
    ],
)
def test_times_are_read_from_the_folder(tmp_path, text):
    write(tmp_path / "Timestamps.txt", text)
    assert [cloud.time for cloud in load_points(fill(tmp_path, FRAMES))] == [0, 0.04, 1.5]


def test_given_times_win_and_keep_the_digits_of_unix_time(tmp_path):
    stamps = [1700000000.000001, 1700000000.033334, 1700000000.066667]
    write(tmp_path / "times.csv", "1\n2\n3\n")
    clock = write(tmp_path / "clock1.txt", "\n".join(map(str, stamps)))
    assert [cloud.time for cloud in load_points(fill(tmp_path, FRAMES), times=clock)] == stamps
    clock.unlink()
    times = [cloud.time for cloud in load_points(tmp_path, times=stamps)]
    assert (times, type(times[0])) == (stamps, float)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("0\n1\n", None, "2 times for 3 frames"),
        ("0\n1\n1\n", 3, "must increase, but frame10.xyz is at 1.0 s and frame2.xyz at 1.0 s"),
        ("frame1,0\nframe3,1\nframe10,2\n", 2, "no row names the frame frame2.xyz"),
        ("0\nnan\n1\n", 2, "no time"),
        ("1700000000000\n1700000000033\n1700000000066\n", 1, "too large to be in seconds"),
        ("0.1 0.2\n0.3 0.4\n0.5 0.6\n", 1, "which of 2 columns"),
        ("0,0\n1,33\n2,67\n", 1, "decimal comma"),
    ],
)
def test_wrong_times_are_refused(tmp_path, text, line, message):
    with refusal(write(tmp_path / "times.csv", text), message, line):
        load_points(fill(tmp_path, FRAMES))


@pytest.mark.parametrize(
    ("times", "message"),
    [([0, 1], "2 times for 3"), ([0, 2, 1], "must increase"), (0.1, "sequence of finite")],
)
def test_wrong_given_times_are_refused(tmp_path, times, message):
    with pytest.raises(ValueError, match=message):
        load_points(fill(tmp_path, FRAMES), times=times)


@pytest.mark.parametrize(
    "numbers",
    [
        "0 1 2 6 7",
        "10 15 20 40 45",
        "0 33 67 200 233",
        "0.5 0.6 0.7 1.1 1.2",
        "2_8 2_9 2_10 2_14 2_15",
    ],
)
def test_at_a_fixed_rate_missing_frames_leave_their_gap(tmp_path, numbers):
    fill(tmp_path, [f"frame{number}.xyz" for number in numbers.split()])
    times = [cloud.time for cloud in load_points(tmp_path, fps=10, start=3)]
    assert times == pytest.approx([3, 3.1, 3.2, 3.6, 3.7])


def test_a_table_of_clouds_keeps_the_gaps_in_its_frame_numbers(tmp_path):
    text = "frame,x0,y0,z0,x1,y1,z1\n" + "".join(f"{k},1,2,3,4,5,6\n" for k in (1, 2, 5))
    clouds = load_points(write(tmp_path / "take.csv", text), fps=10)
    assert [cloud.time for cloud in clouds] == pytest.approx([0, 0.1, 0.4])


def test_numbers_that_fit_no_rate_are_refused(tmp_path):
    with refusal(tmp_path, "missing between 4.xyz and 7.xyz"):
        load_points(fill(tmp_path, [f"{k}.xyz" for k in (0, 2, 4, 7)]), fps=10)
