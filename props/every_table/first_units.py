"""The first unit of a gradient path, for every weight and every z, without trying each pair.

Its bias depends on the product w⊗z alone, and the rest of the inner gate depends only on the
pre-activation that z then has. That takes few values.
"""

import random
from collections.abc import Sequence

import numpy as np

from fpcheck.props.every_table.recording import (
    HIT_LAYER,
    Fragment,
    Notes,
    PortsForDetectors,
    Terms,
    standing_in,
)
from fpcheck.props.every_table.suspects import Malformed
from fpcheck.props.every_table.symbols import Opaque
from fpcheck.props.every_table.tables import Tables
from fpcheck.reference.arithmetic.operations import add, multiply
from fpcheck.reference.constructions.flat_tail import gradients
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints

_SAMPLED_POINTS = 4  # for each weight, beside both ends of the line


class _Bias(Opaque):
    """Stands for the bias that takes weight⊗z to `pre`."""

    def __init__(self, weight: float, pre: float) -> None:
        self.weight, self.pre = weight, pre


class _NotesAtZero(Notes):
    """A first unit gets the bias `pre`. So at x = 0 it is in the state that it has at z."""

    def unit(self, layer: int, terms: Terms, bias: float | _Bias) -> int:  # type: ignore[override]
        if isinstance(bias, _Bias):
            if layer != 1 or list(terms) != [(0, bias.weight)]:
                raise Malformed("a first unit has the bias of another")
            return super().unit(layer, terms, bias.pre)
        if layer == 1 and terms:
            raise Malformed("a unit that reads x has a bias of its own")
        return super().unit(layer, terms, bias)


class FirstUnits:
    """`pres` has every pre-activation that the builder gives any z under any weight."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._points = tables, tables.points
        fmt = self._points.format
        self._place = gradients._place_first_unit
        self._products = fmt.values(-fmt.largest / 2, fmt.largest / 2)
        self._biases = np.array(
            [gradients.first_bias(self._points, product) for product in self._products.tolist()]
        )
        self._pres = add(fmt, self._products, self._biases)
        self.pres: list[float] = np.unique(self._pres).tolist()
        self._safe_weights: set[float] = set()

    def _require_safe(self, weight: float) -> None:
        """No z is refused this weight, and no x makes its unit overflow."""
        points, fmt = self._points, self._points.format
        reach = float(multiply(fmt, abs(weight), points.input_bound))
        biases = self._biases[np.abs(self._products) <= reach]
        is_listed = reach <= self._products[-1] and np.isfinite(biases).all()
        if not (is_listed and add(fmt, reach, biases.max()) <= points.finite_up_to):
            raise Malformed(f"a first unit with the weight {weight!r} may overflow")

        # The builder's lines that join these steps are compared on a sample.
        sample = random.Random(weight).choices(self._tables.z, k=_SAMPLED_POINTS)
        z = [*sample, -points.input_bound, points.input_bound]
        places = np.searchsorted(self._products, multiply(fmt, weight, z))
        expected = list(zip(self._biases[places], self._pres[places], strict=True))
        if [self._place(points, weight, point) for point in z] != expected:
            raise Malformed(f"the bias for the weight {weight!r} depends on more than w⊗z")
        self._safe_weights.add(weight)

    def inner_gate(self, z: float, g: float, pres: Sequence[float]) -> Fragment:
        """The builder's inner gate, if the first units that it tries get these pre-activations."""
        detectors, unused = PortsForDetectors(_NotesAtZero(self._points), z), list(pres)

        def place(_: OperatingPoints, weight: float, point: float) -> tuple[_Bias, float]:
            if [point] != [z] or not unused:
                raise Malformed("it places a first unit at another point, or too many")
            if weight not in self._safe_weights:
                self._require_safe(weight)
            pre = float(unused.pop(0))
            return _Bias(weight, pre), pre

        with standing_in(gradients, _place_first_unit=place):
            gate, twin = gradients.inner_gate(detectors, [z], [g])
        return detectors.notes.giving_units(HIT_LAYER, [gate, twin])
