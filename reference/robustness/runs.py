"""The runs that a certificate covers, and the most that one layer of such a run errs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.activations import get_activation
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.operations import add, flushed
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.engine import forward
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.robustness.binades import floors
from fpcheck.reference.robustness.upward import TINY, Bound, gamma


class Sizes(NamedTuple):
    """Bounds on a layer's exact quantities, all for single units or all in the Euclidean norm."""

    bulk: Bound  # the larger of a sum's positive terms together, and its negative terms together
    products: Bound  # the sum without its bias
    result: Bound  # the sum, or its ReLU
    flushable: Bound  # the terms that have a subnormal factor
    root: ArrayLike  # the square root of the number of units
    conversion: Bound = Bound(0.0)  # what narrowing the operands changes the sum by
    subnormal_product: Bound = Bound(0.0)  # the size at which a fused step aligns such a product


@dataclass(frozen=True)
class Runs:
    """Every order of summation, with or without FMA, in one accumulator.

    If `flushes`, any subnormal may turn into 0 at any time. If `rounds_before_bias`, a sum may
    also be rounded into the format before its bias is added.
    """

    format: Format
    accumulator: Format
    flushes: bool = False
    rounds_before_bias: bool = False

    @property
    def rounds_into_format(self) -> bool:
        """Whether a sum is rounded once more when it leaves the accumulator."""
        return self.accumulator != self.format

    @property
    def largest_sum(self) -> float:
        """No term and no partial sum up to this size overflows."""
        return self.accumulator.largest

    @property
    def narrow_operands(self) -> list[Format]:
        """The formats that factors may be narrowed to before they are multiplied."""
        return []

    @property
    def least_aligned(self) -> float:
        """What a subnormal factor counts as where terms are aligned, and 0 where they are not."""
        return 0.0

    def _underflow(self, fmt: Format) -> float:
        """The most that one operation in that format loses to underflow."""
        return 2.0**fmt.emin if self.flushes else max(fmt.smallest / 2, TINY)

    def accumulation_error(self, terms: int, sizes: Sizes) -> Bound:
        """The error of a sum of `terms` products and a bias, while it is in the accumulator."""
        relative = gamma(terms + 2, unit_roundoff(self.accumulator))
        underflow = Bound(self._underflow(self.accumulator)) * (2 * terms + 1) * sizes.root
        error = (sizes.bulk + underflow) * relative + underflow
        return error + sizes.flushable if self.flushes else error

    def rounding(self, size: Bound, root: ArrayLike) -> Bound:
        """The error of going from the accumulator into the format, from a size or its floor."""
        if not self.rounds_into_format:
            return size * 0.0
        return size * unit_roundoff(self.format) + Bound(self._underflow(self.format)) * root

    def unrounded_error(self, terms: int, sizes: Sizes) -> Bound:
        """The error of the result before its last rounding into the format."""
        error = self.accumulation_error(terms, sizes)
        if self.rounds_before_bias:
            error += self.rounding(sizes.products + error, sizes.root)
        return error

    def error(self, terms: int, sizes: Sizes) -> Bound:
        """The error of the result as it is stored."""
        error = self.unrounded_error(terms, sizes)
        return error + self.rounding(sizes.result + error, sizes.root)

    def cast_error(self, size: Bound, root: ArrayLike) -> Bound:
        """The error of casting a real vector of this length, at once or through float32."""
        steps = [self.format]
        if self.format.mantissa_bits < 23 and self.format.exponent_bits <= 8:
            steps.insert(0, get_format("float32"))
        error = Bound(0.0)
        for step in steps:
            error += (size + error) * unit_roundoff(step) + Bound(self._underflow(step)) * root
        return error

    def tie_gap(self, size: Bound, horizon: Floats | None) -> Bound:
        """The last rounding keeps the order of two logits this far apart, if one has that size.

        With a `horizon`, the gap is a whole ulp, and holds for radii up to there.
        """
        tied = size + self.rounding(size, 1.0)
        if horizon is not None:
            tied = Bound(floors(tied.at(horizon)))
        return self.rounding(tied, 1.0) * 2.0

    @property
    def left_to_right(self) -> Arithmetic:
        """The declaration of one of the runs: the one that sums left to right."""
        bias = "after-rounding" if self.rounds_before_bias else "last"
        return Arithmetic(self.accumulator.name, bias=bias, flushes_subnormals=self.flushes)

    def logits(self, network: Network, x: Floats) -> Floats:
        """The outputs of `left_to_right` by the compiled engine, which flushes no partial sum."""
        in_accumulator = get_activation("relu", self.accumulator)
        for layer in network.layers:
            bias = self._stored(layer.bias)
            inner_bias = np.zeros_like(bias) if self.rounds_before_bias else bias
            weights = self._stored(layer.weights)
            sums = Layer(layer.inputs, layer.indptr, layer.indices, weights, inner_bias)
            totals = forward(Network(in_accumulator, [sums]), self._stored(x))
            pre = self._stored(self.format.round(totals))
            if self.rounds_before_bias:
                pre = self._stored(add(self.format, pre, bias))
            x = np.maximum(pre, 0)
        return pre

    def _stored(self, values: Floats) -> Floats:
        return flushed(self.format, values) if self.flushes else values
