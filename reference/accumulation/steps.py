"""The single operations of a declared arithmetic, with its flushing and saturation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import flushed, near_fma, near_product, near_sum
from fpcheck.reference.arrays import Floats


@dataclass(frozen=True)
class Steps:
    """Operations on arrays for a network in `format`.

    Each one takes the format that it works in: the network's, or an accumulator's. A model of a
    faulty engine can replace `round` and `fuse`.
    """

    format: Format
    arithmetic: Arithmetic
    round: Callable[[Format, Floats], Floats] = Format.round
    fuse: Callable[[Format, Floats, Floats, Floats], Floats] = near_fma

    def load(self, fmt: Format, values: Floats) -> Floats:
        """Read operands, as zero if they are subnormal and inputs are flushed."""
        if self.arithmetic.flushes_subnormals in (True, "inputs"):
            return flushed(fmt, values)
        return values

    def store(self, into: Format, values: Floats) -> Floats:
        """Round results. Only those in the network's own format saturate."""
        if self.arithmetic.saturates and into == self.format:
            values = np.clip(values, -into.largest, into.largest)
        values = self.round(into, values)
        if self.arithmetic.flushes_subnormals in (True, "outputs"):
            return flushed(into, values)
        return values

    def add(self, into: Format, a: Floats, b: Floats) -> Floats:
        """a ⊕ b."""
        return self.store(into, near_sum(into, self.load(into, a), self.load(into, b)))

    def multiply(self, into: Format, a: Floats, b: Floats) -> Floats:
        """a ⊗ b, of operands that are already loaded."""
        return self.store(into, near_product(into, a, b))

    def fma(self, into: Format, weight: Floats, factor: Floats, total: Floats) -> Floats:
        """weight·factor + total, rounded once. The weight is already loaded."""
        factor, total = self.load(into, factor), self.load(into, total)
        return self.store(into, self.fuse(into, weight, factor, total))
