"""The arithmetic inside a sound kernel, and how far its sums can be off."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import row_sums

FUNCTION_ULPS = 4  # of exp, log and rsqrt
DIVISION_ULPS = 2  # of a quotient or a reciprocal

# Relative errors, in units of one rounding. An ulp is at most two of those.
FUNCTION = 2 * FUNCTION_ULPS
DIVISION = 2 * DIVISION_ULPS + 1  # a reciprocal, and the product with it
BACKWARD_STEPS = 2 * DIVISION + 6  # on the way of one term through a backward pass


@dataclass(frozen=True, kw_only=True)
class Internals:
    """A kernel computes in `format`, rounds its values to `output`, and its gradient to `inputs`.

    If it `underflows`, any number below the normal range of `format` may become 0. If it
    `scales_first`, a softmax multiplies by log2(e) before it subtracts the maximum.
    """

    format: Format
    inputs: Format
    output: Format
    underflows: bool = False
    scales_first: bool = False

    @property
    def unit(self) -> float:
        return unit_roundoff(self.format)

    @property
    def floor(self) -> float:
        """The absolute error of one operation."""
        return 2.0**self.format.emin if self.underflows else 0.0

    def growth(self, roundings: Floats | float) -> Floats:
        """A bound on the relative error of that many roundings in a row."""
        return np.asarray(np.expm1(roundings * self.unit))

    def saved_error(self, values: Floats, error: Floats) -> Floats:
        """The error of values that were rounded to the output, and kept for the backward pass."""
        size = np.abs(values) + error
        rounding = np.maximum(size * unit_roundoff(self.output), self.output.smallest / 2)
        return np.where(size <= self.output.largest, error + rounding, np.inf)

    def sum_error(self, sizes: Floats, is_exact: Mask | bool = False) -> Floats:
        """How far each row's sum can be off, in any order, if its terms have at most those sizes.

        An addition is off by one rounding at most, and also by no more than its smaller operand.
        So a tiny term costs its own size. In a row that `is_exact`, the others cost nothing.
        """
        total = row_sums(sizes)
        is_tiny = sizes <= self.unit * total
        tiny = row_sums(np.where(is_tiny, sizes, 0.0)) * (1 + 2 * self.growth(sizes.shape[1]))
        additions = np.maximum(sizes.shape[1] - 1 - row_sums(is_tiny.astype(np.float64)), 0)
        rounding = np.where(is_exact, 0.0, self.growth(additions) * (total + tiny))
        return np.asarray(rounding + tiny + sizes.shape[1] * self.floor)

    def adds_exactly(self, terms: Floats) -> Mask:
        """Whether the format holds every partial sum of a row, as a column."""
        exponents = np.frexp(row_sums(np.abs(terms)))[1]
        steps = np.ldexp(terms, self.format.mantissa_bits + 1 - exponents)
        return np.asarray((steps == np.rint(steps)).all(axis=1, keepdims=True))


class Errors(NamedTuple):
    """Bounds on a kernel's errors before its last rounding."""

    values: Floats
    gradient: Floats | None


def usual_internals(inputs: Format, output: Format) -> Internals:
    """float32, or float64 if the inputs or the results do not fit in that."""
    single = get_format("float32")
    fits = all(
        fmt.mantissa_bits <= single.mantissa_bits and fmt.exponent_bits <= single.exponent_bits
        for fmt in (inputs, output)
    )
    return Internals(format=single if fits else get_format("float64"), inputs=inputs, output=output)
