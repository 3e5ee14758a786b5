"""The parts of PNG that pillow lacks: 16 bits of colour, and checks that the pixels are whole."""

import struct
import zlib

import numpy as np

from jaxsim.io._errors import ContentError
from jaxsim.io._pixels import check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}

#: The first column and row of each pass of an interlaced image, and the steps between them.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_ADAM7 += [(0, 1, 1, 2)]


class Png:
    """A file whose chunks match their checksums and hold every row."""

    def __init__(self, data: bytes) -> None:
        self._chunks = _chunks(data)
        header = struct.unpack_from(">IIBBxx?", self._chunks[b"IHDR"])
        self._width, self._height, self.bits, self._kind, self._interlaced = header
        check_size(self._width, self._height)
        # Pillow leaves missing rows black.
        needed = self._filtered_size()
        if len(zlib.decompressobj().decompress(self._chunks[b"IDAT"], needed)) < needed:
            raise ContentError("this PNG file holds fewer pixels than its header states.")

    @property
    def is_grey(self) -> bool:
        return self._kind in (_GREY, _GREY_ALPHA)

    def _filtered_size(self) -> int:
        size = 0
        for x, y, dx, dy in _ADAM7 if self._interlaced else [(0, 0, 1, 1)]:
            bits = len(range(x, self._width, dx)) * _CHANNELS[self._kind] * self.bits
            size += len(range(y, self._height, dy)) * (1 + (bits + 7) // 8) * (bits > 0)
        return size

    def exponent(self) -> float | None:
        """The power that makes the samples linear, if the file says that they are not sRGB."""
        gamma = int.from_bytes(self._chunks.get(b"gAMA", b"")) / 100_000
        # Programs write 1 / 2.2 to mean sRGB, and a profile overrides the number.
        if not gamma or abs(gamma - 1 / 2.2) < 0.01 or self._chunks.keys() & {b"sRGB", b"iCCP"}:
            return None
        return 1 / gamma

    def wide_samples(self) -> np.ndarray:
        """The samples of a 16-bit file, with alpha if it has any."""
        if self.is_grey:
            # These have as many bytes to a pixel as an 8-bit mode, so they unfilter alike.
            mode = "LA" if self._kind == _GREY else "RGBA"
            samples = self._decoded(mode, mode).view(">u2").astype(np.uint16)
        else:
            # Pillow keeps one byte of each sample: the other one, if told the other byte order.
            mode = "RGB" if self._kind == _RGB else "RGBA"
            samples = self._decoded(mode, f"{mode};16B").astype(np.uint16) * np.uint16(256)
            samples |= self._decoded(mode, f"{mode};16L")
        return self.keyed(samples)

    def keyed(self, samples: np.ndarray) -> np.ndarray:
        """The samples, with alpha added if the file names one colour as transparent."""
        if b"tRNS" not in self._chunks or self._kind not in (_GREY, _RGB):
            return samples
        top = np.iinfo(samples.dtype).max
        key = np.frombuffer(self._chunks[b"tRNS"], ">u2") * (top // (2**self.bits - 1))
        shown = (samples[..., : len(key)] != key).any(axis=2)
        return np.dstack([samples[..., : len(key)], shown.astype(samples.dtype) * top])

    def _decoded(self, mode: str, layout: str) -> np.ndarray:
        from PIL import Image

        size, stream = (self._width, self._height), self._chunks[b"IDAT"]
        return np.asarray(Image.frombytes(mode, size, stream, "zip", layout, self._interlaced))


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The first chunk of each kind, and all the pixels' chunks joined."""
    chunks: dict[bytes, bytes] = {}
    stream, at = [], len(SIGNATURE)
    while b"IEND" not in chunks:
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data):
            raise ContentError("this PNG file is cut short.")
        kind, body = data[at + 4 : at + 8], data[at + 8 : end]
        if zlib.crc32(body, zlib.crc32(kind)) != int.from_bytes(data[end : end + 4]):
            raise ContentError(f"this PNG file is damaged: the checksum at byte {end} is wrong.")
        if kind == b"IDAT":
            stream.append(body)
        chunks.setdefault(kind, body)
        at = end + 4
    return chunks | {b"IDAT": b"".join(stream)}


def write(samples: np.ndarray, *, srgb: bool) -> bytes:
    """A file of uint8 or uint16 samples, marked as sRGB or as linear."""
    height, width, channels = samples.shape
    kind = {1: _GREY, 3: _RGB, 4: _RGBA}[channels]
    rows = np.ascontiguousarray(samples, f">u{samples.itemsize}").reshape(height, -1).view(np.uint8)
    # Filter 2 stores each row as its difference from the one above.
    differences = np.diff(rows, axis=0, prepend=np.uint8(0))
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", width, height, 8 * samples.itemsize, kind),
        **({b"sRGB": b"\0"} if srgb else {b"gAMA": struct.pack(">I", 100_000)}),
        b"IDAT": zlib.compress(np.insert(differences, 0, 2, axis=1).tobytes()),
        b"IEND": b"",
    }
    return SIGNATURE + b"".join(
        len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)
        for name, body in chunks.items()
    )
