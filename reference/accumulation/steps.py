"""The single operations of a declared arithmetic, with its flushing and saturation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic, holds
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounding_mode
from fpcheck.reference.arithmetic.operations import flushed, near_fma, near_product, near_sum
from fpcheck.reference.arrays import Floats


@dataclass(frozen=True)
class Steps:
    """Operations on arrays for inputs, or a network, in `format`.

    Each one takes the format that it works in: the network's, or an accumulator's. A model of a
    faulty engine can replace `round` and `fuse`.
    """

    format: Format
    arithmetic: Arithmetic
    round: Callable[[Format, Floats], Floats] = Format.round
    fuse: Callable[[Format, Floats, Floats, Floats], Floats] = near_fma

    @cached_property
    def output(self) -> Format:
        return self.arithmetic.output_for(self.format)

    @cached_property
    def bias_format(self) -> Format:
        """The type in which a bias is judged to be subnormal: the output's, unless narrower."""
        return self.output if holds(self.output, self.format) else self.format

    @property
    def rounds_correctly(self) -> bool:
        """Whether `round` and `fuse` are the defaults, so that a compiled loop may stand in."""
        return self.round is Format.round and self.fuse is near_fma

    @property
    def flushes_inputs(self) -> bool:
        return self.arithmetic.flushes_subnormals in (True, "inputs")

    @property
    def flushes_outputs(self) -> bool:
        return self.arithmetic.flushes_subnormals in (True, "outputs")

    def load(self, fmt: Format, values: Floats) -> Floats:
        """Read operands, as zero if they are subnormal and inputs are flushed."""
        if self.flushes_inputs:
            return flushed(fmt, values)
        return values

    def load_factors(self, rules: Arithmetic, values: Floats) -> Floats:
        """Read inputs, and bring them into the format in which they are multiplied."""
        values = self.load(self.format, values)
        if rules.operands is None:
            return values
        operands = rules.operands_for(self.format)
        return self.load(operands, operands.round(values, rounding_mode(rules.operand_rounding)))

    def load_bias(self, accumulator: Format, bias: Floats) -> Floats:
        """Read a bias into the accumulator. One that is too narrow for it rounds to nearest."""
        bias = self.load(self.bias_format, bias)
        return bias if holds(accumulator, self.bias_format) else accumulator.round(bias)

    def saturates(self, into: Format) -> bool:
        """Only results in the format of the inputs or of the output saturate."""
        return self.arithmetic.saturates and into in (self.format, self.output)

    def store(self, into: Format, values: Floats, mode: RoundingMode = "nearest-even") -> Floats:
        """Round results."""
        if self.saturates(into):
            values = np.clip(values, -into.largest, into.largest)
        values = self.round(into, values) if mode == "nearest-even" else into.round(values, mode)
        return self.flush_results(into, values)

    def flush_results(self, fmt: Format, values: Floats) -> Floats:
        """Write results, as zero if they are subnormal and outputs are flushed."""
        if self.flushes_outputs:
            return flushed(fmt, values)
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
