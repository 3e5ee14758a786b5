"""Real meshes from the samples."""

import warnings

import numpy as np
import pytest
from scenes import edge_lengths, run, speeds

from jaxsim import cloth, io

pytestmark = pytest.mark.validate
FABRIC = cloth.Fabric(density=0.18, stretch=800.0, bending=1e-5)


def hang(path):
    mesh = io.load_mesh(path)
    vertices = np.asarray(mesh.vertices) * (0.7 / np.ptp(mesh.vertices, axis=0).max())
    top = np.argsort(-vertices[:, 1])[: max(1, round(0.025 * len(vertices)))]
    return cloth.build(mesh.with_vertices(vertices), pinned=top)


@pytest.mark.parametrize("name", ["flag001", "skirt2011", "tshirt1000-tri", "dress-handsup-drape"])
def test_hung_garment_comes_to_rest_within_5_percent_of_its_edge_lengths(samples, name):
    model = hang(samples / "cloth" / f"{name}.obj")
    substeps = cloth.suggest_substeps(model, FABRIC)
    drape = run(model, FABRIC, cloth.World(drag=6.0), frames=240, substeps=substeps)
    strain = (
        edge_lengths(drape.positions[-1], model.faces)
        / edge_lengths(model.rest_positions, model.faces)
        - 1
    )
    worst, speed = np.quantile(np.abs(strain), 0.99), np.quantile(speeds(drape)[-1], 0.99)
    residual = drape.diagnostics.residual
    print(
        f"{substeps} substeps, strain {worst:.2%}, {speed:.4f} m/s, "
        f"residual {residual[-1]:.3f} (peak {residual.max():.3f})"
    )
    assert speed < 0.01
    assert worst < 0.05
    assert residual[-1] < 0.1


def test_every_awkward_sample_moves_finitely(samples):
    paths = sorted((samples / "awkward").iterdir())
    assert paths
    for path in paths:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = hang(path)
        drape = run(model, FABRIC, cloth.World(), frames=30, substeps=50)
        assert speeds(drape).max() < 20, path.name
