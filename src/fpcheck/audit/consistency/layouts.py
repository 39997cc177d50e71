"""The lengths, alignments, strides and matrix widths on which vector code branches."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from fpcheck.targets.kernels import SHORT_RUN, CallMode
from fpcheck.targets.memory_layouts import ALIGNMENT, Layout, contiguous

_Matrix = tuple[int, int]  # rows and width

# Head, body and tail, for every vector width and unrolling up to 512 elements.
_MIXED_LENGTHS = (3, 8, 17, 24, 64, 131, 1031)
# No code that takes vectors only can get through these by broadcasting.
_FIRST_MATRICES = ((3, 5), (4, 16))
_TENSORS = ((2, 3, 5), (2, 4, 16), (2, 3, 5, 7), (2, 16, 4, 4), (1, 33, 2, 9), (2, 64, 3, 3))


class Family(NamedTuple):
    """Layouts of one sort. `extent` says in words which they are.

    A kernel may refuse an `optional` family by raising. If a family `may_round_otherwise`, any
    result within --max-ulps of the correct one will do.
    """

    name: str
    extent: str
    layouts: list[Layout]
    optional: bool = True
    may_round_otherwise: bool = False


def rearrangements(framework: str) -> dict[CallMode, str]:
    """The modes in which the whole survey is run again, each with its description."""
    modes: dict[CallMode, str] = {"reversed": "in reverse order"}
    if framework == "jax":
        modes["jit"] = "under jit"
    else:
        modes["strided"] = "at stride 2"
    modes["short"] = f"in runs of {SHORT_RUN}"
    return modes


def families(framework: str, itemsize: int) -> list[Family]:
    """What a kernel of this framework is called on, for elements of `itemsize` bytes."""
    if framework == "jax":
        return _jax_families()
    vectors = [
        _lengths(all_up_to=272, further=_long_vectors()),
        _offsets(itemsize),
        _strides("strides", (2, 3, 4, 8)),
    ]
    if framework == "numpy":  # torch has none, and NumPy's own exp takes another algorithm on them
        vectors.append(_strides("negative strides", (-1, -2))._replace(may_round_otherwise=True))
    return [
        *vectors,
        _matrices(all_widths_up_to=130, further=_large_matrices()),
        _padded_rows(),
        _transposed_matrices(),
        _tensors(_TENSORS),
        _channels_last(),
    ]


def _jax_families() -> list[Family]:
    """Fewer, since jax compiles for each shape, and copies its input into memory of its own."""
    lengths = _around_powers_of_two(3, 8) | {40, 48, 96, 1024, 1025, 4099, 2**16 + 1, 2**20 + 13}
    matrices = [(2, 17), (3, 24), (8, 32), (5, 33), (2, 48), (3, 64), (33, 65), (2, 96), (8, 128)]
    matrices += [(4, 129), (2, 256), (257, 1025)]
    return [
        _lengths(all_up_to=33, further=lengths),
        _matrices(all_widths_up_to=9, further=matrices),
        _tensors([(2, 3, 5), (2, 3, 5, 7)]),
    ]


def _around(sizes: Iterable[int]) -> set[int]:
    return {size + step for size in sizes for step in (-1, 0, 1)}


def _around_powers_of_two(least_exponent: int, greatest_exponent: int) -> set[int]:
    return _around(2**exponent for exponent in range(least_exponent, greatest_exponent + 1))


def _long_vectors() -> set[int]:
    others = {1000, 1536, 3072, 10_000, 2**15, 2**15 + 1, 2**16 + 1, 2**17, 2**18 + 7, 2**20 + 13}
    return _around(range(288, 1025, 32)) | _around_powers_of_two(11, 14) | others


def _large_matrices() -> list[_Matrix]:
    tile_widths = sorted(_around_powers_of_two(3, 10))
    around_tiles = [(rows, width) for width in tile_widths for rows in (1, 2, 8, 17)]
    tall = list(product((32, 33, 64, 65, 129), (1, 8, 24, 64, 65)))
    tall += [(512, 64), (1025, 33), (4097, 8), (16_385, 3), (65_539, 2)]
    wide = [(3, width) for width in (192, 320, 384, 768, 1000, 2048, 3072, 4096, 4097)]
    wide += [(2, width) for width in (8192, 8193, 11_008, 14_336, 16_385)]
    return [*around_tiles, *tall, *wide, (257, 1025)]


def _matrices_for_views() -> list[_Matrix]:
    around_tiles = [(5, width) for width in sorted(_around_powers_of_two(3, 7) | {24})]
    return [*_FIRST_MATRICES, *around_tiles, (16, 16), (33, 65), (64, 64)]


def _lengths(all_up_to: int, further: set[int]) -> Family:
    lengths = sorted({*range(1, all_up_to + 1), *further})
    return Family(
        name="lengths",
        extent=f"1 to {all_up_to}, and {len(lengths) - all_up_to} more to {lengths[-1]:,}",
        layouts=[contiguous(length) for length in lengths],
        optional=False,
    )


def _offsets(itemsize: int) -> Family:
    last = ALIGNMENT // itemsize - 1
    every_offset = [
        contiguous(length, offset=offset)
        for offset in range(1, last + 1)
        for length in _MIXED_LENGTHS
    ]
    every_short_length = [contiguous(length, offset=1 + length % last) for length in range(1, 161)]
    every_tail = [contiguous(length, offset=1) for length in range(128, 193)]
    return Family(
        name="offsets",
        extent=f"1 to {last} from a {ALIGNMENT}-byte boundary",
        layouts=[*every_offset, *every_short_length, *every_tail, contiguous(2**16 + 5, offset=1)],
    )


def _strides(name: str, strides: tuple[int, ...]) -> Family:
    lengths = (*_MIXED_LENGTHS, 16, 32, 33, 256)
    layouts = [
        Layout(shape=(length,), strides=(stride,)) for stride in strides for length in lengths
    ]
    return Family(name=name, extent=", ".join(map(str, strides)), layouts=layouts)


def _matrices(all_widths_up_to: int, further: list[_Matrix]) -> Family:
    narrow = [(3, width) for width in range(1, all_widths_up_to + 1)]
    shapes = list(dict.fromkeys([*_FIRST_MATRICES, *narrow, *further]))
    widths = {width for _, width in shapes}
    most_rows = max(rows for rows, _ in shapes)
    extent = (
        f"1 to {all_widths_up_to}, and {len(widths) - all_widths_up_to} more to {max(widths):,}, "
        f"in up to {most_rows:,} rows"
    )
    layouts = [contiguous(*shape) for shape in shapes]
    return Family(name="matrix widths", extent=extent, layouts=layouts)


def _padded_rows() -> Family:
    layouts = [
        Layout(shape=(rows, width), strides=(width + padding, 1))
        for rows, width in _matrices_for_views()
        for padding in (1, 8)
    ]
    return Family(name="padded rows", extent="", layouts=layouts)


def _transposed_matrices() -> Family:
    layouts = [
        Layout(shape=(rows, width), strides=(1, rows)) for rows, width in _matrices_for_views()
    ]
    return Family(name="transposed matrices", extent="", layouts=layouts)


def _tensors(shapes: Iterable[tuple[int, ...]]) -> Family:
    layouts = [contiguous(*shape) for shape in shapes]
    return Family(name="3 and 4 dimensions", extent="", layouts=layouts)


def _channels_last() -> Family:
    layouts = []
    for shape in _TENSORS:
        batch, channels, *space = shape
        batch_stride, *space_strides, channel_stride = contiguous(batch, *space, channels).strides
        layouts.append(Layout(shape=shape, strides=(batch_stride, channel_stride, *space_strides)))
    return Family(name="channels-last", extent="", layouts=layouts)
