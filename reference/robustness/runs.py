"""The runs that a certificate covers, and the most that one layer of such a run errs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic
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

    def _underflow(self, fmt: Format) -> float:
        return 2.0**fmt.emin if self.flushes else max(fmt.smallest / 2, TINY)

    def accumulation_error(self, terms: int, sizes: Sizes) -> Bound:
        """Of a sum of `terms` products and a bias, while it is in the accumulator."""
        kappa = gamma(terms + 2, 2.0 ** -(self.accumulator.mantissa_bits + 1))
        underflow = Bound(self._underflow(self.accumulator)) * (2 * terms + 1) * sizes.root
        error = (sizes.bulk + underflow) * kappa + underflow
        return error + sizes.flushable if self.flushes else error

    def rounding(self, size: Bound, root: ArrayLike) -> Bound:
        """The error of going from the accumulator into the format, from a size or its floor."""
        if self.accumulator == self.format:
            return size * 0.0
        roundoff = 2.0 ** -(self.format.mantissa_bits + 1)
        return size * roundoff + Bound(self._underflow(self.format)) * root

    def unrounded_error(self, terms: int, sizes: Sizes) -> Bound:
        """Of the result before its last rounding into the format."""
        error = self.accumulation_error(terms, sizes)
        if self.rounds_before_bias:
            error += self.rounding(sizes.products + error, sizes.root)
        return error

    def error(self, terms: int, sizes: Sizes) -> Bound:
        """Of the result as it is stored."""
        error = self.unrounded_error(terms, sizes)
        return error + self.rounding(sizes.result + error, sizes.root)

    def cast_error(self, size: Bound, root: ArrayLike) -> Bound:
        """Of rounding a real vector of this length into the format, at once or through float32."""
        steps = [self.format]
        if self.format.mantissa_bits < 23 and self.format.exponent_bits <= 8:
            steps.insert(0, get_format("float32"))
        error = Bound(0.0)
        for step in steps:
            roundoff = 2.0 ** -(step.mantissa_bits + 1)
            error += (size + error) * roundoff + Bound(self._underflow(step)) * root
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
    def plainest(self) -> Arithmetic:
        """One of the runs: left to right."""
        bias = "after-rounding" if self.rounds_before_bias else "last"
        return Arithmetic(self.accumulator.name, bias=bias, flushes_subnormals=self.flushes)

    def logits(self, network: Network, x: Floats) -> Floats:
        """The outputs of `plainest` on the compiled engine, which flushes only what is stored."""
        fmt, wide = self.format, get_activation("relu", self.accumulator)

        def stored(values: Floats) -> Floats:
            return flushed(fmt, values) if self.flushes else values

        for layer in network.layers:
            bias = stored(layer.bias)
            inner = np.zeros_like(bias) if self.rounds_before_bias else bias
            sums = Layer(layer.inputs, layer.indptr, layer.indices, stored(layer.weights), inner)
            pre = stored(fmt.round(forward(Network(wide, [sums]), stored(x))))
            pre = stored(add(fmt, pre, bias)) if self.rounds_before_bias else pre
            x = np.maximum(pre, 0)
        return pre
