"""LZF, the compression of PCD files."""

from jaxsim.io._errors import ContentError


def decompress(data: bytes, size: int) -> bytearray:
    """The first `size` bytes that `data` holds, and perhaps a few more."""
    out, at = bytearray(), 0
    try:
        while len(out) < size:
            control = data[at]
            if control < 32:
                out += data[at + 1 : at + control + 2]
                at += control + 2
                continue
            length = (control >> 5) + 2
            if length == 9:
                at += 1
                length += data[at]
            start = len(out) - ((control & 31) << 8) - data[at + 1] - 1
            at += 2
            if start < 0:
                raise ContentError("its compressed data are damaged.")
            run = out[start : start + length]
            # A run that overlaps its own copy repeats.
            out += run if len(run) == length else (run * (length // len(run) + 1))[:length]
    except IndexError:
        raise ContentError("its compressed data end too soon. Is it cut short?") from None
    return out
