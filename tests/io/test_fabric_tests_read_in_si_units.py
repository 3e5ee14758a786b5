import json
import re

import numpy as np
import pytest
from strip_files import document

from jaxsim import io

TEXT = json.dumps(document(), indent=1)


def load(folder, contents):
    path = folder / "fabric.json"
    path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    return io.load_fabric_tests(path)


def changed(where, value):
    contents = node = document()
    *parents, last = where
    for key in parents:
        node = node[key]
    node[last] = value
    return contents


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        re.sub(r"(?<= )(-?\d[\d.e-]*)", r'"\1"', TEXT).encode(),
    ],
    ids=["plain", "Windows", "UTF-16", "numbers as strings"],
)
def test_pulls_come_in_metres_and_newtons_without_the_offset(tmp_path, saved):
    tests = load(tmp_path, saved)
    strip = tests.strips["weft", "S2"]
    assert (len(tests.strips), len(strip.loading), len(strip.relaxing)) == (15, 2, 2)
    found = tests.density, strip.length, strip.width, strip.offset
    np.testing.assert_allclose(found, (0.15, 0.08, 0.05, 0.03))
    pull, force = strip.loading[1], 0.05 * 1.1 * 400 * 0.105
    np.testing.assert_allclose(pull.distances[[0, -1]], (0.0784, 0.088))
    np.testing.assert_allclose(pull.forces[[0, -1]], (0, force), atol=1e-12)
    np.testing.assert_allclose(strip.relaxing[1].forces[0], force / 2)


def test_tests_that_were_not_run_are_absent(tmp_path):
    contents = changed(("raw_data", "B"), None)
    contents["raw_data"]["W"]["D1"]["samplesTree"] = [[], []]
    strips = load(tmp_path, contents).strips
    assert len(strips) == 9
    assert ("weft", "D1") not in strips


def test_a_strip_that_starts_taut_keeps_its_offset_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="warp strip of S2 starts taut"):
        tests = load(tmp_path, changed(("raw_data", "L", "S2", "length"), 7.0))
    assert tests.strips["warp", "S2"].offset == 0


S2 = ("raw_data", "L", "S2")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (changed(("raw_data",), None), "no measurements"),
        (changed(("raw_data",), {"M": 100, "L": {}}), "no measurements"),
        (b"", "no measurements"),
        ({"material": {"physics": {}}}, "no measurements.*physics file"),
        (TEXT[:500].encode(), r"line \d+: it is not valid JSON"),
        (b"PK\x03\x04", "unpacked"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * (16 * 2**20 + 1), "limit is 16 MiB"),
        (changed(("schema",), "2.0"), "schema is '2.0'"),
        (changed(("raw_data", "M"), None), "the mass, must be a finite number, but it is missing"),
        (changed(("raw_data", "W"), [1]), "raw_data.W must be an object"),
        (changed((*S2, "width"), 0), r"raw_data.L.S2.width must be positive"),
        (changed((*S2, "samplesTree"), [1, 2]), "a list of lists"),
        (changed((*S2, "samplesTree", 1), [1, 2, 3]), r"samplesTree\[1\] has 3 numbers"),
        (changed((*S2, "samplesTree", 0, 3), np.nan), r"samplesTree\[0\]\[3\].*nan"),
        (changed((*S2, "length"), "8,1"), "length must be a finite number, but it is '8,1'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_file(tmp_path, contents, message):
    with pytest.raises(ValueError, match=f"fabric.json.*{message}"):
        load(tmp_path, contents)


def test_the_measured_samples_have_their_published_stiffness(samples):
    knit = io.load_fabric_tests(samples / "fabrics" / "physics_example.json")
    for direction, published in ("warp", 111), ("weft", 86), ("bias", 79):
        strip = knit.strips[direction, "S2"]
        pull = strip.loading[0]
        secant = (
            (pull.forces[-1] + strip.offset) / strip.width / (pull.distances[-1] / strip.length - 1)
        )
        np.testing.assert_allclose(secant, published, rtol=0.05)
