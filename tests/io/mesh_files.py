"""Loading bytes as a mesh file, and measuring the result."""

import re

import numpy as np
import pytest

from jaxsim.io import load_mesh


def load(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_mesh(path)


def assert_refused(path, content, message, *, line=None):
    where = "" if line is None else f", line {line}"
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}{where}: .*{message}"):
        load(path, content)


def corners(mesh):
    return np.asarray(mesh.vertices)[np.asarray(mesh.faces)]


def corner_uvs(mesh):
    return np.asarray(mesh.uvs)[np.asarray(mesh.uv_faces)]


def area_vectors(mesh):
    a, b, c = corners(mesh).astype(float).transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def area(mesh):
    return np.linalg.norm(area_vectors(mesh), axis=1).sum()


def volume(mesh):
    return np.linalg.det(corners(mesh).astype(float)).sum() / 6
