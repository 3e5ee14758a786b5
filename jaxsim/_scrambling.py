"""Owen's scrambling of low-discrepancy points, on 32-bit words."""

from jax import Array


def scramble(x: Array, words: Array | tuple[Array, ...]) -> Array:
    """Flip each bit by a hash of the bits below it, which is Owen's scrambling in a mirror.

    Sums and products carry only upwards, as in Laine and Karras's hash. The constants are
    Vegdahl's.
    """
    x ^= x * 0x3D20ADEA
    x = (x + words[0]) * (words[1] | 1)
    x ^= x * 0x05526C56
    x = (x + words[2]) * (words[3] | 1)
    return x ^ x * 0x53A22864


def reverse_bits(x: Array) -> Array:
    for width, mask in (1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF):
        x = (x >> width) & mask | (x & mask) << width
    return x >> 16 | x << 16
