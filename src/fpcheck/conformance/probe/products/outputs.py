"""The format of a matmul's results, and how it rounds into that format."""

import numpy as np

from fpcheck.conformance.probe.products.black_box import (
    TILE,
    BlackBox,
    Multiply,
    Window,
    sparse_terms,
)
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES, RoundingMode
from fpcheck.reference.arrays import Floats

_USUAL_OUTPUTS = ("e5m2", "e4m3fn", "bfloat16", "float16", "float32", "float64")
_LEAST_DISTINCT_RESULTS = 32  # fewer fit a narrow format by chance, or because the kernel is broken


def find_output(multiply: Multiply, fmt: Format, stated: Format | None = None) -> Format:
    """The narrowest usual format that holds every result, whatever dtype they came in.

    A `stated` format is taken as it is, but refused if it does not hold them.
    """
    results = _varied_results(multiply, fmt)
    if stated is not None:
        foreign = results[~stated.contains(results)]
        if foreign.size:
            raise BadInput(f"the output is given as {stated}, but one result is {foreign[0]}")
        return stated
    if len(results) < _LEAST_DISTINCT_RESULTS:
        return fmt
    formats = [fmt, *map(get_format, _USUAL_OUTPUTS)]
    formats.sort(key=lambda output: (output.mantissa_bits, output.largest))
    return next(output for output in formats if output.contains(results).all())


def _varied_results(multiply: Multiply, fmt: Format) -> Floats:
    """Distinct finite results, which between them use all of the output's precision and range."""
    rng = np.random.default_rng(0)

    def factors(terms: int, exponents: Floats | int) -> Floats:
        values = rng.normal(0, 1, (TILE, terms)) * 2.0**exponents
        return fmt.round(np.clip(values, -fmt.largest, fmt.largest))

    scales = np.linspace(fmt.emin, fmt.emax, TILE).round()[:, None]
    spread = rng.integers(max(fmt.emin, -12), min(fmt.emax, 4), (TILE, 64)).astype(np.float64)
    pairs = [
        (factors(2, scales), factors(2, scales)),
        (factors(64, spread), factors(64, spread)),
        # Where partial sums are narrow, only a sum of several has more bits than they do.
        (factors(1100, 0), factors(1100, -2)),
        # Products of very few bits need a large total before they fill a format.
        (np.abs(factors(1100, 0)), np.abs(factors(1100, 2))),
    ]
    results = np.concatenate([multiply(left, right.T).ravel() for left, right in pairs])
    return np.unique(results[np.isfinite(results)])


def find_output_rounding(box: BlackBox, output: Format, window: Window) -> RoundingMode | None:
    """The mode in which sums between two results are rounded. None if no one mode fits."""
    # The sum's last place is 4 of the least terms, so it can be moved by quarters of that place.
    exponent = max(window.least + output.mantissa_bits + 2, 0)
    if exponent > min(window.greatest, output.emax):
        return None
    quarter = 2.0 ** (exponent - output.mantissa_bits - 2)
    signs = np.repeat([1.0, -1.0], 8)
    quarters = np.tile(np.arange(8), 2)
    terms = sparse_terms(
        max(box.tile, 64),
        (0, signs * 2.0**exponent),
        (1, signs * quarter * (quarters & 6)),
        (2, signs * quarter * (quarters & 1)),
    )
    got, exact = box.sums(terms), terms.sum(axis=1)
    for mode in ROUNDING_MODES:
        if np.array_equal(output.round(exact, mode), got):
            return mode
    return None
