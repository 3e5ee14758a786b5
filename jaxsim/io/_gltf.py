"""The GLB container of glTF 2.0: a JSON document, and the arrays that its accessors describe."""

import json
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.text import decoded

#: A small file can describe any amount of geometry, by using the same data many times.
MAX_ELEMENTS = 20_000_000

VERTEX_DATA, INDEX_DATA = 34962, 34963
_HEADER, _CHUNK = struct.Struct("<4sII"), struct.Struct("<I4s")
_COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_CODES = {np.dtype(name): code for code, name in _COMPONENTS.items()}
_SHAPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


@dataclass
class Gltf:
    """A glTF document and its binary buffer."""

    tree: dict[str, Any] = field(default_factory=dict)
    buffer: bytearray = field(default_factory=bytearray)
    elements_read: int = 0

    def item(self, kind: str, index: Any) -> dict[str, Any]:
        """One of the document's nodes, meshes, accessors and so on."""
        items = self.tree.get(kind, [])
        if not isinstance(index, int) or not 0 <= index < len(items):
            raise ContentError(f"it refers to {kind}[{index!r}], but it has {len(items)} {kind}.")
        return items[index]

    def read(self, index: int, width: int) -> np.ndarray:
        """The values of an accessor, as `(count, width)`."""
        accessor = self.item("accessors", index)
        count, dtype = accessor["count"], np.dtype(_COMPONENTS[accessor["componentType"]])
        if accessor["type"] != _SHAPES[width] or count < 0:
            raise ContentError(f"accessors[{index}] must hold values of type {_SHAPES[width]}.")
        self.elements_read += count
        if self.elements_read > MAX_ELEMENTS:
            raise ContentError(
                f"its scene has more than {MAX_ELEMENTS:,} indices, positions, normals and UVs, "
                "which is the limit. Export only the object that you need."
            )
        if "bufferView" in accessor:
            values = self._read_view(accessor, count, width, dtype)
        else:
            values = np.zeros((count, width), dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._read_view(sparse["indices"], sparse["count"], 1, index_type)[:, 0]
            values[rows] = self._read_view(sparse["values"], sparse["count"], width, dtype)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def read_attribute(self, attributes: dict[str, int], name: str, width: int) -> np.ndarray:
        """The values that a primitive has for each of its vertices."""
        values = self.read(attributes[name], width)
        if len(values) != self.item("accessors", attributes["POSITION"])["count"]:
            raise ContentError(f"a mesh has {len(values)} values of {name}, not one per vertex.")
        return values

    def _read_view(
        self, user: dict[str, Any], count: int, width: int, dtype: np.dtype
    ) -> np.ndarray:
        view = self.item("bufferViews", user["bufferView"])
        if view["buffer"] != 0 or "uri" in self.item("buffers", 0):
            raise ContentError("its geometry lies outside the file. Export a self-contained GLB.")
        start, skipped = view.get("byteOffset", 0), user.get("byteOffset", 0)
        row = width * dtype.itemsize
        stride = view.get("byteStride") or row
        needed = skipped + (count - 1) * stride + row
        if min(start, skipped, stride - row) < 0 or not (
            needed <= view["byteLength"] <= len(self.buffer) - start
        ):
            raise ContentError(
                f"bufferViews[{user['bufferView']}] holds less data than the file says it does."
            )
        strides = (stride, dtype.itemsize)
        return np.ndarray((count, width), dtype, self.buffer, start + skipped, strides).copy()

    def add(self, kind: str, item: dict[str, Any]) -> int:
        """Append to the document's nodes, meshes, accessors and so on, and return the index."""
        self.tree.setdefault(kind, []).append(item)
        return len(self.tree[kind]) - 1

    def add_accessor(self, values: np.ndarray, *, target: int | None = None) -> int:
        """Store a vector or table of uint32 or float32 values, with their bounds."""
        rows = values.reshape(len(values), -1)
        bounds = {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        view = self._add_view(rows, {} if target is None else {"target": target})
        return self.add("accessors", _layout(rows) | bounds | view)

    def add_sparse_accessor(self, values: np.ndarray) -> int:
        """Store only those entries of a float32 vector that are not zero."""
        rows = np.flatnonzero(values).astype(np.uint32)
        sparse = {
            "count": len(rows),
            "indices": self._add_view(rows, {}) | {"componentType": _COMPONENT_CODES[rows.dtype]},
            "values": self._add_view(values[rows], {}),
        }
        return self.add("accessors", _layout(values[:, None]) | {"sparse": sparse})

    def _add_view(self, values: np.ndarray, extra: dict[str, int]) -> dict[str, int]:
        # Every component has four bytes, so every view is aligned.
        view = {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": values.nbytes}
        self.buffer += values.tobytes()
        return {"bufferView": self.add("bufferViews", view | extra)}

    def pack(self) -> bytes:
        """The bytes of the GLB file."""
        frame = {
            "asset": {"version": "2.0", "generator": "jaxsim"},
            "buffers": [{"byteLength": len(self.buffer)}],
        }
        text = json.dumps(frame | self.tree, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        length = _HEADER.size + 2 * _CHUNK.size + len(text) + len(self.buffer)
        head = _HEADER.pack(b"glTF", 2, length) + _CHUNK.pack(len(text), b"JSON")
        return b"".join([head, text, _CHUNK.pack(len(self.buffer), b"BIN\0"), self.buffer])


def _layout(rows: np.ndarray) -> dict[str, Any]:
    return {
        "componentType": _COMPONENT_CODES[rows.dtype],
        "type": _SHAPES[rows.shape[1]],
        "count": len(rows),
    }


def unpack(data: bytes) -> Gltf:
    """The document and buffer of a GLB file."""
    if len(data) < _HEADER.size or not data.startswith(b"glTF"):
        raise ContentError("it does not start with a GLB header. Export it as binary glTF.")
    _, version, length = _HEADER.unpack_from(data)
    if version != 2:
        raise ContentError(f"it is glTF version {version}, but only version 2 is read.")
    if length > len(data):
        raise ContentError(
            f"its header promises {length:,} bytes, but it has {len(data):,}. Is it cut short?"
        )
    chunks: dict[bytes, bytes] = {}
    at = _HEADER.size
    # The document is the first chunk and the buffer the second. Others belong to extensions.
    for _ in range(2):
        if at + _CHUNK.size <= length:
            size, kind = _CHUNK.unpack_from(data, at)
            at += _CHUNK.size + size
            if at > length:
                raise ContentError("a chunk runs past the end of the file. Is it cut short?")
            chunks[kind] = data[at - size : at]
    try:
        tree = json.loads(decoded(chunks.get(b"JSON", b"")).rstrip("\0"))
    except (ValueError, RecursionError) as error:
        raise ContentError(f"its JSON chunk cannot be read: {error}.") from None
    return Gltf(tree, bytearray(chunks.get(b"BIN\0", b"")))
