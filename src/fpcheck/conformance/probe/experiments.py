"""Small experiments, each of which reads one fact about an engine's sums off its results."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, require_answer
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Format, RoundedActivation, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats

UNITS = 12  # of a layer that holds a different sum in each unit
_USUAL_ACCUMULATORS = ("float16", "bfloat16", "float32", "float64")

Term = tuple[float, float]  # a weight and a value


class _Layout(NamedTuple):
    """A product in which every result is the same sum, followed by `padding` zero terms."""

    units: int
    padding: int
    batch: int


# A library picks its kernel by the shape, so each sum is tried in several.
_LAYOUTS = (
    _Layout(units=1, padding=0, batch=1),
    _Layout(units=UNITS, padding=0, batch=4),
    _Layout(units=1, padding=0, batch=8192),
    _Layout(units=40, padding=37, batch=40),
)


class SumExperiments:
    """Runs chosen sums through one layer of an engine, in one direction.

    The numbers are values of `format`, which is narrower than the activation's where the engine
    does not keep its operands or its results whole. `operands` is what it multiplies.
    """

    def __init__(
        self,
        engine: EngineUnderTest,
        activation: RoundedActivation,
        direction: Direction,
        *,
        format: Format | None = None,
        operands: Format | None = None,
        has_bias: bool = True,
    ) -> None:
        self.engine = engine
        self.activation = activation
        self.direction = direction
        self.format = format or activation.format
        self.operands = operands or activation.format
        self.has_bias = has_bias and direction == "forward"
        self.rng = np.random.default_rng(0)

    def trial(self, weights: Floats, values: Floats, bias: Floats | float = 0.0) -> Trial:
        """From (units, terms) weights and (batch, terms) values. A backward sum has no bias."""
        units, terms = weights.shape
        unused = np.zeros((len(values), units))
        if self.operands != self.activation.format:
            weights, values = self._as_operands(weights), self._as_operands(values)
        if not self.has_bias:
            bias = 0.0
        if self.direction == "forward":
            layer = weights, np.broadcast_to(bias, units)
            return Trial.of(self.activation, [layer], x=values, upstream=unused)
        return Trial.of(self.activation, [(weights.T, np.zeros(terms))], x=unused, upstream=values)

    def _as_operands(self, numbers: Floats) -> Floats:
        return self.operands.round(np.clip(numbers, -self.operands.largest, self.operands.largest))

    def run(self, trial: Trial) -> Floats:
        return require_answer(self.engine, trial, self.direction)

    def _sum(self, terms: Sequence[Term]) -> Floats:
        """The engine's result for one sum, in each of the layouts."""
        results = []
        for layout in _LAYOUTS:
            weights, values = np.pad(np.transpose(terms), ((0, 0), (0, layout.padding)))
            weights = np.tile(weights, (layout.units, 1))
            values = np.tile(values, (layout.batch, 1))
            results.append(self.run(self.trial(weights, values))[0, 0])
        return np.array(results)

    def flushes_subnormals(self) -> bool | str:
        """The value of that field of the declaration."""
        least_normal = 2.0**self.format.emin
        subnormal = least_normal / 2
        flushes_inputs = (self._sum([(subnormal, 2)]) == 0) | (self._sum([(2, subnormal)]) == 0)
        flushes_outputs = self._sum([(least_normal, 0.5)]) == 0
        depends_on_layout = len(set(flushes_inputs)) > 1 or len(set(flushes_outputs)) > 1
        if depends_on_layout:
            return "sometimes"
        if flushes_inputs[0] == flushes_outputs[0]:
            return bool(flushes_inputs[0])
        return "inputs" if flushes_inputs[0] else "outputs"

    def saturates(self, output: Format) -> bool:
        """Whether overflow gives the largest value, in a format whose own rounding does not."""
        if output.saturates:
            return False
        largest = self.operands.largest
        factor = 2.0 if largest >= output.largest else largest
        return bool((self._sum([(largest, factor)]) == output.largest).all())

    def accumulators(self) -> list[str]:
        """The formats that the engine may sum in, from the narrowest.

        C + small - C loses `small` in a format that is too narrow for C + small. There are several
        answers if no product of this format is large enough to tell them apart.
        """
        candidates = _formats_that_hold(self.operands)
        while len(candidates) > 1:
            terms = _sum_too_long_for(candidates[0], self.format)
            if terms is None:
                break
            small = terms[1][0]
            results = np.array([self._sum(reordered) for reordered in permutations(terms)])
            if not (results == small).all():
                return [candidates[0].name]
            candidates = candidates[1:]
        return [candidate.name for candidate in candidates]

    def _factor_with_inexact_square(self) -> float:
        fmt = self.format
        return fmt.next_up(1.0) * 2.0 ** min(fmt.mantissa_bits, fmt.emax // 2)

    def rounds_products(self) -> bool:
        """a·a - round(a·a) is 0 only if the product is rounded to the format before it is added."""
        factor = self._factor_with_inexact_square()
        square = (factor, factor)
        minus_rounded = (-float(multiply(self.format, factor, factor)), 1.0)
        results = [self._sum([square, minus_rounded]), self._sum([minus_rounded, square])]
        return not np.any(results)

    def fuses(self, terms: int, batch: int) -> bool:
        """a·a - a·a, among zero terms, is 0 unless one of the products is left unrounded."""
        factor = self._factor_with_inexact_square()
        weights = np.zeros((UNITS, terms))
        places = np.argsort(self.rng.random(weights.shape), axis=1)[:, :2]
        places[0] = 0, 1
        np.put_along_axis(weights, places, [factor, -factor], axis=1)
        return bool(self.run(self.trial(weights, np.full((batch, terms), factor))).any())


def _formats_that_hold(fmt: Format) -> list[Format]:
    """The format itself, and then the usual accumulators that are at least as wide."""
    formats = [fmt]
    for wide in map(get_format, _USUAL_ACCUMULATORS):
        if wide != fmt and wide.mantissa_bits >= fmt.mantissa_bits and wide.emax >= fmt.emax:
            formats.append(wide)
    return formats


def _sum_too_long_for(accumulator: Format, fmt: Format) -> tuple[Term, Term, Term] | None:
    """C + small - C, where C + small does not fit the accumulator. None if `fmt` has no such C."""
    span = accumulator.mantissa_bits + 2
    small_exponent = max(fmt.emin, -span // 2 - 1)
    large_exponent = small_exponent + span
    weight = 2.0 ** min(large_exponent, fmt.emax)
    value = 2.0 ** max(large_exponent - fmt.emax, 0)
    if value > fmt.largest:
        return None
    return (weight, value), (2.0**small_exponent, 1.0), (-weight, value)
