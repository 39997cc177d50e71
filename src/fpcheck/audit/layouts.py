"""The lengths, alignments, strides and matrix widths on which vector code branches."""

from collections.abc import Iterable
from typing import NamedTuple

from fpcheck.targets.kernels import ALIGNMENT, Layout

_TILES = (8, 16, 32, 64, 128, 256, 512, 1024)
# Head, body and tail, for every vector width and unrolling up to 512 elements.
_MIXED_LENGTHS = (3, 8, 17, 24, 64, 131, 1031)
_STRIDES = (2, 3, 4, 8)
# No code that takes vectors only can get through these by broadcasting.
_FIRST_MATRICES = ((3, 5), (4, 16))
_TENSORS = ((2, 3, 5), (2, 4, 16), (2, 3, 5, 7), (2, 16, 4, 4), (1, 33, 2, 9), (2, 64, 3, 3))


class Family(NamedTuple):
    """Layouts of one sort. If it is `optional`, a kernel may refuse it by raising.

    If it `may_round_otherwise`, any result within --max-ulps of the correct one will do.
    """

    name: str
    extent: str
    layouts: list[Layout]
    optional: bool = True
    may_round_otherwise: bool = False


def _beside(sizes: Iterable[int]) -> set[int]:
    return {size + step for size in sizes for step in (-1, 0, 1)}


def _dense(*shape: int, offset: int = 0) -> Layout:
    strides = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size)
    return Layout(shape, tuple(strides), offset)


def _channels_last(*shape: int) -> Layout:
    batch, channels, *space = shape
    stored = _dense(batch, *space, channels).strides
    return Layout(shape, (stored[0], stored[-1], *stored[1:-1]), 0)


def _lengths(every_to: int, further: set[int]) -> Family:
    lengths = sorted({*range(1, every_to + 1), *further})
    extent = f"1 to {every_to}, and {len(lengths) - every_to} more to {lengths[-1]:,}"
    return Family("lengths", extent, [_dense(length) for length in lengths], optional=False)


def _matrices(every_to: int, further: list[tuple[int, int]]) -> Family:
    narrow = [(3, width) for width in range(1, every_to + 1)]
    shapes = dict.fromkeys([*_FIRST_MATRICES, *narrow, *further])
    widths = {width for _, width in shapes}
    extent = f"1 to {every_to}, and {len(widths) - every_to} more to {max(widths):,}"
    extent += f", in up to {max(rows for rows, _ in shapes):,} rows"
    return Family("matrix widths", extent, [_dense(*shape) for shape in shapes])


def _tensors(shapes: Iterable[tuple[int, ...]]) -> Family:
    return Family("3 and 4 dimensions", "", [_dense(*shape) for shape in shapes])


def _compiled_families() -> list[Family]:
    """jax compiles for each shape, and copies its input into memory of its own."""
    lengths = _beside(_TILES[:6]) | {40, 48, 96, 1024, 1025, 4099, 2**16 + 1, 2**20 + 13}
    matrices = [(2, 17), (3, 24), (8, 32), (5, 33), (2, 48), (3, 64), (33, 65), (2, 96), (8, 128)]
    matrices += [(4, 129), (2, 256), (257, 1025)]
    return [_lengths(33, lengths), _matrices(9, matrices), _tensors(_TENSORS[::2][:2])]


def _offsets(itemsize: int) -> Family:
    offsets = range(1, ALIGNMENT // itemsize)
    layouts = [_dense(length, offset=offset) for offset in offsets for length in _MIXED_LENGTHS]
    layouts += [_dense(length, offset=1 + length % offsets[-1]) for length in range(1, 161)]
    layouts += [_dense(length, offset=1) for length in range(128, 193)]
    layouts.append(_dense(2**16 + 5, offset=1))
    return Family("offsets", f"1 to {offsets[-1]} from a {ALIGNMENT}-byte boundary", layouts)


def _strides(name: str, strides: tuple[int, ...]) -> Family:
    lengths = (*_MIXED_LENGTHS, 16, 32, 33, 256)
    layouts = [Layout((length,), (stride,), 0) for stride in strides for length in lengths]
    return Family(name, ", ".join(map(str, strides)), layouts)


def families(framework: str, itemsize: int) -> list[Family]:
    """What a kernel of this framework is called on, for elements of `itemsize` bytes."""
    if framework == "jax":
        return _compiled_families()

    lengths = _beside(range(288, 1025, 32)) | _beside(2**k for k in range(11, 15))
    lengths |= {1000, 1536, 3072, 10_000, 2**15, 2**15 + 1, 2**16 + 1, 2**17, 2**18 + 7, 2**20 + 13}
    tiles = [(rows, width) for width in sorted(_beside(_TILES)) for rows in (1, 2, 8, 17)]
    tall = [(rows, width) for rows in (32, 33, 64, 65, 129) for width in (1, 8, 24, 64, 65)]
    wide = [(3, width) for width in (192, 320, 384, 768, 1000, 2048, 3072, 4096, 4097)]
    wide += [(2, width) for width in (8192, 8193, 11_008, 14_336, 16_385)]
    tall += [(512, 64), (1025, 33), (4097, 8), (16_385, 3)]
    views = [*_FIRST_MATRICES, *((5, width) for width in sorted(_beside(_TILES[:5]) | {24}))]
    views += [(16, 16), (33, 65), (64, 64)]
    padded = [Layout(shape, (shape[1] + gap, 1), 0) for shape in views for gap in (1, 8)]

    found = [_lengths(272, lengths), _offsets(itemsize), _strides("strides", _STRIDES)]
    if framework == "numpy":  # torch has none, and NumPy's own exp takes another algorithm on them
        found.append(_strides("negative strides", (-1, -2))._replace(may_round_otherwise=True))
    return [
        *found,
        _matrices(130, [*tiles, *tall, *wide, (257, 1025)]),
        Family("padded rows", "", padded),
        Family("transposed matrices", "", [Layout(shape, (1, shape[0]), 0) for shape in views]),
        _tensors(_TENSORS),
        Family("channels-last", "", [_channels_last(*shape) for shape in _TENSORS]),
    ]


def describe(layout: Layout) -> str:
    """As "length 24, offset 3" or "shape 5×16, strides 1×5"."""
    is_vector = len(layout.shape) == 1
    parts = [f"{'length' if is_vector else 'shape'} {'×'.join(map(str, layout.shape))}"]
    if layout.strides != _dense(*layout.shape).strides:
        parts.append(f"{'stride' if is_vector else 'strides'} {'×'.join(map(str, layout.strides))}")
    if layout.offset:
        parts.append(f"offset {layout.offset}")
    return ", ".join(parts)
