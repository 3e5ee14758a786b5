"""PNG, JPEG and the other formats that pillow decodes."""

import io
import struct
import warnings
import zlib
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from jaxsim.io._errors import ContentError, warn
from jaxsim.io._pixels import TOO_LARGE, check_size, colours, from_srgb, has_alpha
from jaxsim.io._png import Png

if TYPE_CHECKING:
    from PIL.Image import Image

#: Pillow has others, but one of them, EPS, runs the file as a program. TGA has no signature.
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "DDS", "TGA")
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, LookupError, NotImplementedError, TypeError)
_MAX_JPEG_SIDE = 65_500
_BITS_PER_SAMPLE, _ORIENTATION = 258, 274


def read(file: BinaryIO, *, srgb: bool) -> np.ndarray:
    """The first frame, upright, as float32 with 1 to 4 channels."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings():
            # Our own limit is the lower one, and odd metadata does not harm the pixels.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            image = Image.open(file, formats=_FORMATS)
            check_size(*image.size)
            samples, bits, exponent = _decode(image, file)
            samples = _upright(samples, image.getexif().get(_ORIENTATION))
    except ContentError:
        raise
    except Image.DecompressionBombError:
        raise ContentError(f"the image is too large: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise ContentError(
            f"its header is not that of EXR, Radiance HDR, {', '.join(_FORMATS)}, or of a kind "
            "that can be read. If it is whole, convert it to PNG or EXR."
        ) from None
    except (*_FAULTS, struct.error, zlib.error) as error:
        raise ContentError(f"the image is damaged or cut short ({error}).") from None
    if samples.dtype.kind == "f":
        return samples
    if bits > 8 * samples.itemsize:
        warn(f"{file.name}: only 8 of its {bits} bits are read. Convert it to PNG to keep them.")
        bits = 8
    levels = np.linspace(0, 1, 2**bits)
    linear = levels if not srgb else from_srgb(levels) if exponent is None else levels**exponent
    pixels = linear.astype(np.float32)[colours(samples)]
    if has_alpha(samples):
        return np.dstack([pixels, levels.astype(np.float32)[samples[..., -1]]])
    return pixels


def _decode(image: "Image", file: BinaryIO) -> tuple[np.ndarray, int, float | None]:
    """The samples, the file's bits for each, and the power that decodes them if sRGB does not."""
    if image.format != "PNG":
        bits = _bits(image)
        return _samples(image), bits, None
    file.seek(0)
    png = Png(file.read())
    samples = png.wide_samples() if png.bits == 16 else png.keyed(_samples(image))
    return samples, 8 * samples.itemsize, png.exponent()


def _bits(image: "Image") -> int:
    if image.format == "TIFF":
        return max(8, int(np.max(image.getexif().get(_BITS_PER_SAMPLE, 1))))
    if image.format == "PPM" and image.mode in ("I", "RGB"):
        # The decoder's last argument is the file's largest level, unless that is 255.
        top = image.tile[0][3][-1]  # type: ignore[attr-defined]
        return 16 if image.mode == "I" or (isinstance(top, int) and top > 255) else 8
    return 8


def _samples(image: "Image") -> np.ndarray:
    if image.mode == "I" and image.format != "PPM":
        raise ContentError("its samples are signed or 32-bit integers. Convert it to PNG or EXR.")
    if image.mode == "F" or image.mode.startswith("I"):
        return np.array(image, np.float32 if image.mode == "F" else np.uint16)[..., None]
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.atleast_3d(np.asarray(image.convert(mode + "A" * image.has_transparency_data)))


def _upright(samples: np.ndarray, orientation: object) -> np.ndarray:
    """Apply an EXIF orientation. Pillow applies a TIFF's itself, and then removes the tag."""
    if orientation in (5, 6, 7, 8):
        samples = samples.transpose(1, 0, 2)
    rows, columns = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return samples[:: -1 if rows else 1, :: -1 if columns else 1]


def write_jpeg(samples: np.ndarray) -> bytes:
    from PIL import Image

    if max(samples.shape) > _MAX_JPEG_SIDE:
        raise ContentError(f"a JPEG's sides are at most {_MAX_JPEG_SIDE:,} pixels. Use .png.")
    stream = io.BytesIO()
    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    image.save(stream, "JPEG", quality=95, subsampling=0)
    return stream.getvalue()
