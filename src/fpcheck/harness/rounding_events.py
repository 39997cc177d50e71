"""Counting the rare roundings that a case reaches, so that a search can be steered toward them."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from fpcheck.harness.claims import Case
from fpcheck.reference import Format, Layer, Network

RARITIES = ("tie", "underflow", "cancellation", "overflow")
_MOST_WEIGHTS = 100


class _Watch:
    """⊕ and ⊗ that count what is rare about each operation."""

    def __init__(self, fmt: Format) -> None:
        self.format = fmt
        self.seen: Counter[str] = Counter()

    def _round(self, numerator: int, denominator: int) -> float:
        """The denominator is a power of two."""
        fmt, size = self.format, abs(numerator)
        exponent = size.bit_length() - denominator.bit_length()
        dropped = max(exponent, fmt.emin) - fmt.mantissa_bits + denominator.bit_length() - 1
        lost = size % (1 << dropped) if dropped > 0 else 0
        rounded = fmt.round_ratio(numerator, denominator)
        self.seen["tie"] += lost > 0 and 2 * lost == 1 << dropped
        self.seen["underflow"] += lost > 0 and exponent < fmt.emin
        self.seen["overflow"] += size > 0 and (exponent > fmt.emax or not math.isfinite(rounded))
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
        self.seen["cancellation"] += abs(total) * 2 ** (self.format.mantissa_bits // 2 + 1) < abs(a)
        return total

    def sums(self, layer: Layer, values: Sequence[float]) -> list[float]:
        terms, found = list(zip(layer.weights.tolist(), layer.indices.tolist(), strict=True)), []
        for (start, stop), bias in zip(pairwise(layer.indptr), layer.bias.tolist(), strict=True):
            total = 0.0
            for weight, source in terms[start:stop]:
                total = self.add(total, self.multiply(weight, values[source]))
            found.append(self.add(total, bias))
        return found


def rarities(case: Case) -> Counter[str] | None:
    """In the forward pass of a small network at its first input, or among a lemma's numbers.

    None for any other case.
    """
    network = case.get("network")
    if isinstance(network, Network) and network.stored_weights <= _MOST_WEIGHTS:
        watch, x = _Watch(network.format), case["x"]
        values = watch.sums(network.layers[0], x[0] if isinstance(x[0], list) else x)
        for layer in network.layers[1:]:
            values = watch.sums(layer, network.activation.value(values).tolist())
    elif len(case.get("values", ())) > 1:
        watch = _Watch(case["fmt"])
        for a, b in pairwise(case["values"].values()):
            watch.add(a, b)
            watch.multiply(a, b)
    else:
        return None
    return watch.seen
