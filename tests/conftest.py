import gc
import os
import time
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_num_cpu_devices", 3)  # for `devices`; all else runs on the first


@pytest.fixture(autouse=True)
def _room_to_compile():
    """Each compiled kernel holds memory maps, and XLA crashes at Linux's limit of 65,530."""
    began, maps = time.perf_counter(), Path("/proc/self/maps")
    yield
    compiled = time.perf_counter() - began > 1
    if compiled and maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def samples():
    """The folder of third-party meshes, which is not part of the repository."""
    folder = Path(os.environ.get("JAXSIM_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("the sample meshes are absent: set JAXSIM_SAMPLES to their folder")
    return folder


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield
