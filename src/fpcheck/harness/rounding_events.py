"""Counting the rounding events that a case reaches, so that a search can be steered toward them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fpcheck.harness.claims import Case
from fpcheck.reference import Format, Layer, Network

ROUNDING_EVENTS = ("tie", "underflow", "cancellation", "overflow")
_MOST_WEIGHTS = 100


class _InstrumentedArithmetic:
    """⊕ and ⊗ that count the rounding events of each operation."""

    def __init__(self, fmt: Format) -> None:
        self.format = fmt
        self.events: Counter[str] = Counter()

    def _round(self, numerator: int, denominator: int) -> float:
        """The denominator is a power of two."""
        fmt, size = self.format, abs(numerator)
        rounded = fmt.round_ratio(numerator, denominator)
        exponent = size.bit_length() - denominator.bit_length()
        ulp_exponent = max(exponent, fmt.emin) - fmt.mantissa_bits
        dropped_bits = max(ulp_exponent + denominator.bit_length() - 1, 0)
        lost = size % (1 << dropped_bits)
        if lost and 2 * lost == 1 << dropped_bits:
            self.events["tie"] += 1
        if lost and exponent < fmt.emin:
            self.events["underflow"] += 1
        if size and (exponent > fmt.emax or not math.isfinite(rounded)):
            self.events["overflow"] += 1
        return rounded

    def multiply(self, a: float, b: float) -> float:
        if not (math.isfinite(a) and math.isfinite(b)):
            return a * b
        (p, q), (r, s) = a.as_integer_ratio(), b.as_integer_ratio()
        return self._round(p * r, q * s)

    def add(self, a: float, b: float) -> float:
        """It cancels if more than half of the significand's bits do."""
        if not (math.isfinite(a) and math.isfinite(b)):
            return a + b
        (p, q), (r, s) = a.as_integer_ratio(), b.as_integer_ratio()
        total = self._round(p * s + r * q, q * s)
        if abs(total) * 2 ** (self.format.mantissa_bits // 2 + 1) < abs(a):
            self.events["cancellation"] += 1
        return total

    def pre_activations(self, layer: Layer, values: Sequence[float]) -> list[float]:
        terms = list(zip(layer.weights.tolist(), layer.indices.tolist(), strict=True))
        sums = []
        for (start, stop), bias in zip(pairwise(layer.indptr), layer.bias.tolist(), strict=True):
            total = 0.0
            for weight, source in terms[start:stop]:
                total = self.add(total, self.multiply(weight, values[source]))
            sums.append(self.add(total, bias))
        return sums


def _in_a_forward_pass(network: Network, point: Sequence[float]) -> Counter[str]:
    arithmetic = _InstrumentedArithmetic(network.format)
    sums = arithmetic.pre_activations(network.layers[0], point)
    for layer in network.layers[1:]:
        sums = arithmetic.pre_activations(layer, network.activation.value(sums).tolist())
    return arithmetic.events


def _among_numbers(fmt: Format, values: Mapping[str, float]) -> Counter[str]:
    arithmetic = _InstrumentedArithmetic(fmt)
    for a, b in pairwise(values.values()):
        arithmetic.add(a, b)
        arithmetic.multiply(a, b)
    return arithmetic.events


def rounding_events(case: Case) -> Counter[str] | None:
    """In the forward pass of a small network at its first input, or among a lemma's numbers.

    None for any other case, which is not instrumented.
    """
    network = case.get("network")
    if isinstance(network, Network) and network.stored_weights <= _MOST_WEIGHTS:
        return _in_a_forward_pass(network, np.atleast_2d(case["x"])[0].tolist())
    if len(case.get("values", ())) > 1:
        return _among_numbers(case["fmt"], case["values"])
    return None
