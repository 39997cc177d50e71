"""Every result of a @ b + c that a declaration allows."""

import math

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Arithmetic, holds, read_declaration
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.result_bounds import result_bounds
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats, Integers, Mask, spread
from fpcheck.reference.matmuls.product import matmul

# A tile of results stays in the processor's cache, and is still large enough for BLAS.
_RESULTS_IN_TILE = 2**16
_TILE_SIDE = 2**8
_MOST_COMPILED_PRODUCTS = 9 * 2**27  # which leaves room for all of 1024 × 1024 × 1024
_MOST_RATIONAL_PRODUCTS = 2**17
_PRODUCTS_FOR_A_RUN = 16  # what it costs to finish a sum, or a run of a split one


def usual_arithmetic(
    fmt: Format, *, output: Format | None = None, accumulator: Format | None = None
) -> Arithmetic:
    """What a bare function is held to: any order, with or without FMA, and c at any place.

    Unless an `accumulator` is given, the sums are in float32, or in the inputs' or the output's
    format where that is wider.
    """
    if accumulator is None:
        candidates = [get_format("float32"), fmt, output or fmt, get_format("float64")]
        accumulator = next(
            wide for wide in candidates if all(holds(wide, narrow) for narrow in candidates[:3])
        )
    any_way = {"order": UNSPECIFIED, "fma": UNSPECIFIED, "bias": UNSPECIFIED}
    return read_declaration(any_way, fmt, output=output, accumulator=accumulator)


def allowed_results(
    a: Floats, b: Floats, c: Floats | None = None, *, format: Format, arithmetic: Arithmetic
) -> Bounds:
    """Bounds, in the output format, on each entry of a @ b + c.

    a is (M, K) and b is (K, N), both float64 that hold values of `format`. c is broadcast to
    (M, N). The entries that `fixed_entries` marks get the declaration's one result, down to the
    sign of a zero. The others get bounds that hold for every order, at the speed of BLAS.
    """
    (height, terms), width = a.shape, b.shape[1]
    roundings = Roundings(format, arithmetic.for_sum("forward", terms, height))
    bias = np.broadcast_to(0.0 if c is None else c, (height, width))
    rows, columns = _fixed_rows_and_columns(roundings, height, terms, width)
    if len(rows) == height and len(columns) == width:
        return Bounds.exactly(matmul(a, b, bias, format=format, arithmetic=roundings.rules))
    with np.errstate(all="ignore"):
        bounds = _enclosed(roundings, a, b, bias)
    if len(rows) and len(columns):
        sample = np.ix_(rows, columns)
        results = matmul(
            a[rows], b[:, columns], bias[sample], format=format, arithmetic=roundings.rules
        )
        bounds.low[sample], bounds.high[sample] = Bounds.exactly(results)
    return bounds


def fixed_entries(shape: tuple[int, int, int], *, format: Format, arithmetic: Arithmetic) -> Mask:
    """For (M, K, N), the entries to which `allowed_results` gives the declaration's own bits.

    They are none if the declaration leaves room, and a sample if it would take too long for all.
    """
    height, terms, width = shape
    roundings = Roundings(format, arithmetic.for_sum("forward", terms, height))
    is_fixed = np.zeros((height, width), bool)
    is_fixed[np.ix_(*_fixed_rows_and_columns(roundings, height, terms, width))] = True
    return is_fixed


def _affordable_products(roundings: Roundings, terms: int) -> int:
    """As many products as `matmul` works out in a few seconds."""
    from fpcheck.reference.accumulation.dense_sums import is_compiled  # which imports numba

    fmt, rules = roundings.format, roundings.rules
    if not is_compiled(Steps(fmt, rules), rules):
        return _MOST_RATIONAL_PRODUCTS
    run_length = rules.run_length(terms)
    return _MOST_COMPILED_PRODUCTS * run_length // (run_length + _PRODUCTS_FOR_A_RUN)


def _fixed_rows_and_columns(
    roundings: Roundings, height: int, terms: int, width: int
) -> tuple[Integers, Integers]:
    if not roundings.rules.fixes_sums:
        return np.arange(0), np.arange(0)
    sums = _affordable_products(roundings, terms) // max(terms, 1)
    if height * width <= sums:
        return np.arange(height), np.arange(width)
    rows = spread(height, max(math.isqrt(sums), sums // width))
    return rows, spread(width, sums // len(rows))


def _enclosed(roundings: Roundings, a: Floats, b: Floats, bias: Floats) -> Bounds:
    """Tile by tile, so that only the operands and the results take memory in proportion."""
    low, high = np.empty(bias.shape), np.empty(bias.shape)
    if not bias.size:
        return Bounds(low, high)
    tile_width = max(_TILE_SIDE, _RESULTS_IN_TILE // len(a))
    tile_height = _RESULTS_IN_TILE // min(tile_width, b.shape[1])
    row_tiles = [slice(top, top + tile_height) for top in range(0, len(a), tile_height)]
    lefts = [_factors(roundings, a[rows]) for rows in row_tiles]
    for start in range(0, b.shape[1], tile_width):
        columns = slice(start, start + tile_width)
        right = _factors(roundings, b[:, columns].T)
        for rows, left in zip(row_tiles, lefts, strict=True):
            tile_bias = bias[rows, columns]
            if not tile_bias.any():
                tile_bias = np.zeros((1, 1))  # which is quicker to work with
            tile = result_bounds(left, right, tile_bias, is_last=True)
            low[rows, columns], high[rows, columns] = tile
    return Bounds(low, high)


def _factors(roundings: Roundings, rows: Floats) -> Factors:
    return Factors(roundings, Bounds.exactly(np.ascontiguousarray(rows, dtype=np.float64)))
