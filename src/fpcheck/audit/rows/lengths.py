"""The lengths that a vector or tiled kernel may take a row to have, each with its words."""

from collections.abc import Iterator
from functools import partial

from fpcheck.audit.rows.models import Length

BLOCK_SIZES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
_LIMITS = (1, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072)


def paddings() -> Iterator[tuple[str, Length]]:
    yield "a power of two", lambda length: 1 << (length - 1).bit_length()
    for block in BLOCK_SIZES:
        yield f"a multiple of {block}", partial(_padded, block)


def heads() -> Iterator[tuple[str, Length]]:
    """The words are for what is left out."""
    yield "the last entry of each row", lambda length: max(length - 1, 1)
    for block in BLOCK_SIZES:
        yield f"what follows the last full block of {block}", partial(_full_blocks, block)
    for limit in _LIMITS:
        yield f"all but the first {limit:,} of each row", partial(min, limit)


def _padded(block: int, length: int) -> int:
    return -(-length // block) * block


def _full_blocks(block: int, length: int) -> int:
    """A row that is shorter than a block is taken whole."""
    return length // block * block or length
