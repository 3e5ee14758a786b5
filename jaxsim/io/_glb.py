"""Meshes in GLB files. A scene is read as one welded mesh."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError, finite
from jaxsim._normals import unit
from jaxsim.io._gltf import INDEX_DATA, VERTEX_DATA, Gltf, unpack
from jaxsim.io._nodes import Skin, scene_nodes, world_matrices
from jaxsim.io._surface import Surface, distinct, vertex_normals, weld

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
#: Extensions that a reader of geometry can meet or ignore, as parts of their names.
_HARMLESS_EXTENSIONS = ("_materials_", "_texture_", "_lights_", "KHR_mesh_quantization")
#: glTF's v points down, and 1 − v rounds. This attribute of ours holds v as it was.
_EXACT_V = "_V_UP"


@dataclass(frozen=True)
class Part:
    """One primitive, placed in the scene. UVs and normals are per vertex."""

    vertices: np.ndarray
    faces: np.ndarray
    uvs: np.ndarray | None
    normals: np.ndarray
    bound: np.ndarray  # the vertices before they were placed
    skin: Skin


def read(data: bytes) -> Surface:
    with checking(gltf := unpack(data)):
        parts = bound_parts(gltf)
    return _merged(parts)


@contextmanager
def checking(gltf: Gltf) -> Iterator[None]:
    """Name whatever is malformed in a document while its geometry is read."""
    try:
        for name in gltf.tree.get("extensionsRequired", []):
            if not any(part in name for part in _HARMLESS_EXTENSIONS):
                raise ContentError(f"it needs {name}. Export it without compression or instancing.")
        # Whatever overflows on the way is refused by the checks on each part.
        with np.errstate(all="ignore"):
            yield
    except ContentError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ContentError(f"it is not valid glTF 2.0 ({type(error).__name__}: {error}).") from None


def bound_parts(gltf: Gltf) -> list[Part]:
    if not (parts := [part for part in _parts(gltf) if len(part.faces)]):
        raise ContentError("its scene has no faces.")
    return parts


def _parts(gltf: Gltf) -> Iterator[Part]:
    placed = world_matrices(gltf)
    for index in scene_nodes(gltf):
        node = gltf.item("nodes", index)
        if "mesh" not in node:
            continue
        if "EXT_mesh_gpu_instancing" in node.get("extensions", {}):
            raise ContentError("it has instances on the GPU. Export it without instancing.")
        mesh = gltf.item("meshes", node["mesh"])
        weights = node.get("weights", mesh.get("weights", []))
        for primitive in mesh["primitives"]:
            is_surface = primitive.get("mode", _TRIANGLES) in (_TRIANGLES, _STRIP, _FAN)
            if is_surface and "POSITION" in (attributes := primitive["attributes"]):
                skin = Skin.of(gltf, index, attributes)
                yield _part(gltf, primitive, weights, skin, skin.matrices(placed))


def _part(
    gltf: Gltf, primitive: dict[str, Any], weights: list[float], skin: Skin, matrices: np.ndarray
) -> Part:
    """`matrices` place the primitive: one for all its vertices, or one for each."""
    attributes = primitive["attributes"]

    def attribute(name: str, width: int, item: str) -> np.ndarray:
        values = gltf.read_attribute(attributes, name, width).astype(np.float64)
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and name in target:
                values += weight * gltf.read(target[name], width)
        return finite(values, item)

    vertices = bound = attribute("POSITION", 3, "vertex")
    faces = _triangles(gltf, primitive, len(vertices))
    normals = attribute("NORMAL", 3, "normal") if "NORMAL" in attributes else 0 * vertices
    uvs = None
    if "TEXCOORD_0" in attributes:
        u, down = finite(_as_mapped(gltf, primitive, attribute("TEXCOORD_0", 2, "UV")), "UV").T
        up = attribute(_EXACT_V, 1, "UV")[:, 0] if _EXACT_V in attributes else 1 - down
        # An editor may have changed the UVs and kept our attribute.
        uvs = np.stack([u, np.where(_flipped(up) == down, up, 1 - down)], axis=1)
    if (matrices != np.eye(4)).any():
        linear = matrices[:, :3, :3]
        vertices = np.vecdot(linear, vertices[:, None]) + matrices[:, :3, 3]
        vertices = finite(vertices, "transformed vertex")
        cofactors = np.cross(np.roll(linear, -1, axis=1), np.roll(linear, -2, axis=1))
        normals = unit(np.vecdot(cofactors, normals[:, None]))
        if np.sign(np.linalg.det(linear)).sum() < 0:
            faces, normals = faces[:, [0, 2, 1]], -normals
    # Primitives may share one list of vertices, of which each uses a few.
    used, places = np.unique(faces, return_inverse=True)
    uvs = None if uvs is None else uvs[used]
    return Part(
        vertices[used], places.reshape(-1, 3), uvs, normals[used], bound[used], skin.at(used)
    )


def _as_mapped(gltf: Gltf, primitive: dict[str, Any], uvs: np.ndarray) -> np.ndarray:
    """The UVs under the KHR_texture_transform of the first texture that uses them."""
    material = gltf.item("materials", primitive["material"]) if "material" in primitive else {}
    metal = material.get("pbrMetallicRoughness", {})
    groups = {"baseColorTexture": None} | metal, material, *material.get("extensions", {}).values()
    for texture in (x for group in groups for key, x in group.items() if x and "Texture" in key):
        change = texture.get("extensions", {}).get("KHR_texture_transform", {})
        if change.get("texCoord", texture.get("texCoord", 0)) == 0:
            cosine, sine = np.cos(angle := change.get("rotation", 0)), np.sin(angle)
            turned = uvs * change.get("scale", 1) @ [[cosine, -sine], [sine, cosine]]
            return turned + change.get("offset", 0) if change else uvs
    return uvs


def _triangles(gltf: Gltf, primitive: dict[str, Any], count: int) -> np.ndarray:
    cited = gltf.read(primitive["indices"], 1)[:, 0] if "indices" in primitive else np.arange(count)
    if cited.dtype.kind == "f":
        raise ContentError("a mesh has indices that are not integers.")
    outside = cited[(cited < 0) | (cited >= count)]
    if outside.size:
        raise ContentError(f"a face uses vertex {outside[0]}, but its mesh has {count} vertices.")
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _TRIANGLES:
        if len(cited) % 3:
            raise ContentError(f"a mesh has {len(cited)} corners, which is not three per face.")
        return cited.reshape(-1, 3)
    i = np.arange(len(cited) - 2)
    corners = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _STRIP else (i + 1, i + 2, 0 * i)
    return cited[np.stack(corners, axis=1)]


def _merged(parts: list[Part]) -> Surface:
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    faces = np.vstack([part.faces + start for part, start in zip(parts, starts, strict=True)])
    vertices, places = weld(np.vstack([part.vertices for part in parts]))
    normals = vertex_normals(len(vertices), places, np.vstack([part.normals for part in parts]))
    if all(part.uvs is None for part in parts):
        return Surface(vertices, places[faces], normals=normals)
    tables = [np.zeros((len(p.vertices), 2)) if p.uvs is None else p.uvs for p in parts]
    uvs, uv_places = distinct(np.vstack(tables))
    return Surface(vertices, places[faces], uvs, uv_places[faces], normals)


def write(surface: Surface) -> bytes:
    gltf, _ = scene_of(surface)
    return gltf.pack()


def scene_of(surface: Surface) -> tuple[Gltf, np.ndarray]:
    """A scene of one double-sided mesh, and the surface's vertex behind each of its own."""
    sources, faces, uvs = _split_at_seams(surface)
    columns = {"POSITION": surface.vertices[sources]}
    if surface.normals is not None and surface.normals.any(axis=1).all():
        # glTF demands unit normals. Those that already are keep their exact values.
        directions = unit(surface.normals.astype(np.float64))
        is_unit = np.allclose(surface.normals, directions, rtol=1e-4, atol=0)
        columns["NORMAL"] = (surface.normals if is_unit else directions)[sources]
    if uvs is not None:
        u, up = uvs.astype(np.float32).T
        columns |= {"TEXCOORD_0": np.stack([u, _flipped(up)], axis=1), _EXACT_V: up}
    gltf = Gltf()
    matte = {"baseColorFactor": [0.8, 0.8, 0.8, 1], "metallicFactor": 0, "roughnessFactor": 0.9}
    primitive = {
        "attributes": {
            name: gltf.add_accessor(values.astype(np.float32), target=VERTEX_DATA)
            for name, values in columns.items()
        },
        "indices": gltf.add_accessor(faces.astype(np.uint32).ravel(), target=INDEX_DATA),
        "material": gltf.add("materials", {"doubleSided": True, "pbrMetallicRoughness": matte}),
    }
    node = gltf.add(
        "nodes", {"name": "mesh", "mesh": gltf.add("meshes", {"primitives": [primitive]})}
    )
    gltf.tree["scene"] = gltf.add("scenes", {"nodes": [node]})
    return gltf, sources


def _split_at_seams(surface: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Give each vertex one UV, as glTF demands, by appending copies of those that have more."""
    count = len(surface.vertices)
    if surface.uvs is None or surface.uv_faces is None:
        return np.arange(count), surface.faces, None
    table, places = distinct(surface.uvs)
    keys = surface.faces.astype(np.int64) * len(table) + places[surface.uv_faces]
    pairs, corners = np.unique(keys, return_inverse=True)
    owners, rows = np.divmod(pairs, len(table))
    is_copy = np.diff(owners, prepend=-1) == 0
    slots = np.where(is_copy, count + np.cumsum(is_copy) - 1, owners)
    sources = np.concatenate([np.arange(count), owners[is_copy]])
    uvs = np.zeros((len(sources), 2))
    uvs[slots] = table[rows]
    return sources, slots[corners].reshape(-1, 3), uvs


def _flipped(v: np.ndarray) -> np.ndarray:
    return np.float32(1) - v.astype(np.float32)
