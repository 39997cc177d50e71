"""Every rounding and cut that a declaration lets a sum meet, and the most that each one costs.

A sum of n non-zero terms is taken to be any tree. Each term is rounded on its own, and then come
n - 1 additions. A fused step of k non-zero terms counts as k - 1 additions, so nothing here depends
on the size of a block or on the number of runs in a split.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats


def unit_roundoff(fmt: Format, mode: RoundingMode = "nearest-even") -> float:
    """The most relative error of rounding a number in the normal range."""
    if mode in ("nearest-even", "nearest-away"):
        return 2.0 ** -(fmt.mantissa_bits + 1)
    return 2.0**-fmt.mantissa_bits


def _compounded(relative_errors: list[float]) -> float:
    """At least the relative error of these in a row: (1 + e₁)(1 + e₂)... - 1."""
    total, *later = relative_errors
    for error in later:
        total = math.nextafter(math.fsum([total, error, total * error]), math.inf)
    return total


@dataclass(frozen=True)
class Roundings:
    """For inputs of `format`, under the `rules` that `Arithmetic.for_sum` gives."""

    format: Format
    rules: Arithmetic

    @cached_property
    def operands(self) -> Format:
        return self.rules.operands_for(self.format)

    @cached_property
    def accumulator(self) -> Format:
        return self.rules.accumulator_for(self.format)

    @cached_property
    def products(self) -> Format:
        """The format that a product may be rounded to before it is added."""
        return self.format if self.rules.rounds_products else self.accumulator

    @cached_property
    def block(self) -> Format | None:
        """The format of a fused step's result, if there are such steps."""
        if self.rules.block_size is None:
            return None
        bits = self.rules.block_bits_for(self.format)
        if bits == self.accumulator.mantissa_bits:
            return self.accumulator
        return replace(self.accumulator, mantissa_bits=bits, encoding="ieee", saturates=False)

    @cached_property
    def partials(self) -> Format | None:
        return None if self.rules.partials is None else get_format(self.rules.partials)

    @cached_property
    def output(self) -> Format:
        return self.rules.output_for(self.format)

    @cached_property
    def sum_formats(self) -> list[Format]:
        """The formats that a sum of several terms may have to fit."""
        return [fmt for fmt in (self.accumulator, self.block, self.partials) if fmt is not None]

    @cached_property
    def cut(self) -> float:
        """The most that aligning cuts from a term, relative to the largest term of its step."""
        bits = self.rules.alignment_bits
        if bits is None:
            return 0.0
        return 2.0 ** -min(bits, self.rules.late_join_bits or bits)

    @property
    def cuts_downward(self) -> bool:
        """Whether a cut can make a negative term larger. Other cuts are toward zero."""
        return self.rules.late_join_bits is not None

    @property
    def is_plain_float64(self) -> bool:
        """Whether each operation is float64's own. No result is wider, so the last one rounds."""
        return self.block is None and self.products.name == self.accumulator.name == "float64"

    def is_clipped(self, into: Format) -> bool:
        """Whether the declaration stops an IEEE rounding into that format at its largest value."""
        return self.rules.saturates and into in (self.format, self.output)

    @cached_property
    def _errors_of_step(self) -> list[float]:
        """A fused step of two terms cuts both and rounds once. A late join cuts twice more."""
        if self.block is None:
            return []
        cuts = 4 if self.cuts_downward else 2
        return [self.cut] * cuts + [unit_roundoff(self.block, self.rules.block_rounding)]

    @cached_property
    def _errors_of_term(self) -> list[float]:
        """A term is rounded, or has a fused step to itself and then passes a block of zeros."""
        errors = [unit_roundoff(self.accumulator), *self._errors_of_step]
        if self.products != self.accumulator:
            errors.append(unit_roundoff(self.products))
        return errors

    @cached_property
    def _errors_of_addition(self) -> list[float]:
        in_ieee_addition = unit_roundoff(self.accumulator)
        if self.block is None:
            return [in_ieee_addition]
        # If a step drops bits that the accumulator has, even a block of zeros changes a sum.
        if self.block != self.accumulator or self.cut > 2 * in_ieee_addition:
            return [in_ieee_addition, self.cut, *self._errors_of_step]
        return self._errors_of_step

    @cached_property
    def error_of_term(self) -> float:
        """Relative to the term itself: what it can lose before it meets another."""
        return _compounded(self._errors_of_term)

    @cached_property
    def error_of_addition(self) -> float:
        """Relative to the largest term or partial sum: what one more term can cost."""
        return _compounded(self._errors_of_addition)

    @cached_property
    def error_of_partial(self) -> float:
        """Relative to a run's partial sum: what storing it costs."""
        return 0.0 if self.partials is None else unit_roundoff(self.partials)

    def growth(self, count: ArrayLike) -> Floats:
        """The most by which all these errors can multiply a sum of that many terms of one sign."""
        once = (1 + self.error_of_term) * (1 + self.error_of_partial)
        additions = np.maximum(np.subtract(count, 1), 0)
        return np.asarray(once * np.exp(additions * np.log1p(self.error_of_addition)))

    @cached_property
    def least_kept(self) -> float:
        """A power of two, no multiple of which is lost to underflow or flushed."""
        formats = [self.products, *self.sum_formats]
        if self.rules.flushes_subnormals:
            least = max(2.0**fmt.emin for fmt in formats)
        else:
            least = max(fmt.smallest for fmt in formats)
        return max(least, self.cut * 2.0**self.accumulator.emin)

    @cached_property
    def underflow_of_term(self) -> float:
        """The most that underflow takes from one term and its addition."""
        operations = len(self._errors_of_term) + len(self._errors_of_addition)
        if self.partials is not None:
            operations += 1
        return operations * self.least_kept

    @cached_property
    def exact_span(self) -> float:
        """Sums of multiples of a power of two q are exact as long as they stay below this · q."""
        span = min(1 / unit_roundoff(fmt) for fmt in self.sum_formats)
        return min(span, 2 / self.cut) if self.cut else span
