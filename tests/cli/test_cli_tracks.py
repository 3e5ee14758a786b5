"""`jaxsim fit` on motion capture, and its help."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from takes import marker_take

from jaxsim import cloth, geometry, io
from jaxsim.cli import main

#: From y up to z up.
Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


@pytest.fixture
def jaxsim(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main([*line.split(), "--quiet"] if "--help" not in line else line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.slow
@pytest.mark.optimized
def test_markers_in_millimetres_with_z_up_and_a_gripper_give_the_drag(jaxsim):
    mesh, times = geometry.grid_mesh(4, 4, size=(0.3, 0.3)), np.arange(61) / 60
    model, fabric = cloth.build(mesh), cloth.Fabric(0.3, 50.0, 1e-3, wrinkles=False)
    path = np.outer(0.05 * (1 - np.cos(6 * times)), [0, 1, 0])
    controls = cloth.Control(grasps=cloth.Grasp(path[1:], (0, 0, 0), 0.02, True))
    scene = model, fabric, cloth.World(drag=2.0), cloth.initial_state(model)
    motion = cloth.rollout(*scene, frames=60, substeps=300, controls=controls)
    poses = np.concatenate([mesh.vertices[None], motion.positions])
    recording, markers = marker_take(model, poses, times, np.random.default_rng(0), count=6)
    np.savez("take.npz", positions=1e3 * recording.positions @ Z_UP.T, times=1.7e9 + times)
    np.save("markers.npy", markers @ Z_UP.T)
    rows = np.c_[1.7e9 + times, path @ Z_UP.T]
    np.savetxt("path.csv", rows, "%.6f", ",", header="t,x,y,z", comments="")
    io.save_mesh("sheet.obj", mesh.with_vertices(np.asarray(mesh.vertices) @ Z_UP.T))
    io.save_fabric("cloth.json", fabric)

    line = (
        "fit sheet.obj take.npz --markers markers.npy --points-scale 0.001 --up z --hold 0 "
        "--gripper path.csv --fabric cloth.json --drag 1 --parameters drag --checkpoint"
    )
    assert jaxsim(line)[::2] == (0, "")
    drag = json.loads(Path("jaxsim-fit/fabric.json").read_text())["fit"]["parameters"]["drag"]
    assert abs(drag["value"] - 2) < 3 * drag["uncertainty"] < 0.3
    assert re.search(r"after (\d+) steps \(\1 of them from an earlier run\)", jaxsim(line)[1])
    assert Path("jaxsim-fit/experiment.npz").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "unless --markers says where"),
        ("--markers 0,1,2", "Give --pin"),
        ("--markers left --pin 0", "--markers must list vertices"),
        ("--markers 0,1 --pin 0", "for each of the recording's 3 points"),
    ],
)
def test_bad_markers_get_one_message(jaxsim, line, message):
    np.save("take.npy", np.zeros((5, 3, 3)))
    status, _, err = jaxsim(f"fit sheet:0.3:3 take.npy {line}")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--help", set()),
        ("--help tracks", {"--gripper", "--markers"}),
        ("--help video", {"--gripper", "--masks"}),
        ("sheet:0.3 . --help", {"--gripper", "--crop-min"}),
        ("--help all", {"--gripper", "--markers", "--masks", "--crop-min"}),
    ],
)
def test_help_lists_the_options_of_ones_own_recording(jaxsim, line, expected):
    status, out, _ = jaxsim(f"fit {line}")
    listed = set(re.findall(r"^  (--[\w-]+)", out, re.MULTILINE))
    assert status == 0
    assert {"--stretch", "--parameters"} <= listed
    assert listed & {"--gripper", "--markers", "--masks", "--crop-min"} == expected
