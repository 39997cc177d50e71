"""The shape and the operands of a matrix product, for `fpcheck.testing.assert_matmul`."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import BadInput
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.room import Sizes
from fpcheck.reference.matmuls.supply import LAYOUTS, Operands, Supply, checked_sizes
from fpcheck.strategies.target import mostly_all_of


def matmul_shapes(
    *, max_side: int = 257, max_terms: int = 4097, multiple_of: int = 1
) -> st.SearchStrategy[Sizes]:
    """(M, K, N), each at most its limit, and most of them on or beside a power of two.

    Where K is greater than `max_side`, M and N are cut down so that the product stays quick.
    """
    if not 1 <= multiple_of <= min(max_side, max_terms):
        raise BadInput("multiple_of must be at least 1, and at most max_side and max_terms")

    def affordable(sizes: Sizes) -> Sizes:
        rows, terms, columns = sizes
        longest = max(max_side**2 // terms // multiple_of, 1) * multiple_of
        return min(rows, longest), terms, min(columns, longest)

    sides = _sizes(max_side, multiple_of)
    return st.tuples(sides, _sizes(max_terms, multiple_of), sides).map(affordable)


def _sizes(most: int, multiple_of: int) -> st.SearchStrategy[int]:
    most_steps = most // multiple_of
    near_tiles = {2**power + step for power in range(most.bit_length()) for step in (-1, 0, 1)}
    tile_steps = st.sampled_from(sorted(size for size in near_tiles if 1 <= size <= most_steps))
    steps = st.one_of(tile_steps, st.integers(1, most_steps))
    return steps.map(lambda count: count * multiple_of)


def matmul_operands(
    fmt: Any,
    shape: Any = None,
    *,
    kinds: Any = None,
    framework: str | None = None,
    strided: bool = False,
    **declared: Any,
) -> st.SearchStrategy[Operands]:
    """Pairs (a, b) whose product has few right results. The arguments are `sharp_operands`'s.

    `shape` may also be a strategy. A failing pair shrinks toward a small shape, and toward the one
    row, column and run of terms that it needs. The rest becomes 0.
    """
    supply = Supply.of(fmt, kinds=kinds, framework=framework, keywords=declared)
    if shape is None:
        shapes = matmul_shapes()
    elif isinstance(shape, st.SearchStrategy):
        shapes = shape.map(checked_sizes)
    else:
        shapes = st.just(checked_sizes(shape))
    layouts = st.sampled_from(LAYOUTS if strided else LAYOUTS[:1])
    return _operands(supply, shapes, layouts)


@st.composite
def _operands(
    draw: st.DrawFn,
    supply: Supply,
    shapes: st.SearchStrategy[Sizes],
    layouts: st.SearchStrategy[str],
) -> Operands:
    # A large matrix has more values than Hypothesis can draw, so they come from a drawn seed.
    sizes = draw(shapes)
    kind = draw(st.sampled_from(supply.kinds))
    a, b = supply.values(kind, np.random.default_rng(draw(st.integers(0, 2**32 - 1))), sizes)

    rows, terms, columns = (draw(_windows(size)) for size in sizes)
    a, b = _zero_outside(a, rows, terms), _zero_outside(b, terms, columns)
    if not draw(mostly_all_of(1)):
        a, b = _without_idle_factors(a, b)
    return supply.operands(a, b, (draw(layouts), draw(layouts)))


@st.composite
def _windows(draw: st.DrawFn, size: int) -> slice:
    """Nearly always the whole range, but it shrinks to a single place."""
    last = draw(mostly_all_of(size - 1))
    return slice(last - draw(mostly_all_of(last)), last + 1)


def _zero_outside(matrix: Floats, rows: slice, columns: slice) -> Floats:
    kept = np.zeros(matrix.shape)
    kept[rows, columns] = matrix[rows, columns]
    return kept


def _without_idle_factors(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Zero each value that is multiplied by nothing but zeros."""
    is_used = a.any(axis=0) & b.any(axis=1)
    return np.where(is_used, a, 0.0), np.where(is_used.reshape(-1, 1), b, 0.0)
