"""Rows that show a kernel's faults, by kind, and upstream gradients to go with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.rows.operations import RowOperation

_OUTLIER_OF_A_SOFTMAX = 1000.0  # exp of this overflows even in float64


@dataclass(frozen=True, kw_only=True)
class Drawer:
    """Draws rows of `format` from `low` to `high`. -∞ is among them if it `can_mask`."""

    rng: np.random.Generator
    operation: RowOperation
    format: Format
    low: float
    high: float
    can_mask: bool

    def rows(self, kinds: list[str], length: int) -> Floats:
        with np.errstate(all="ignore"):
            return self.fitted(np.array([ROW_KINDS[kind](self, length) for kind in kinds]))

    def fitted(self, numbers: Floats) -> Floats:
        """The nearest inputs that may be drawn."""
        finite = self.format.round(np.clip(numbers, self.low, self.high))
        return np.where((numbers == -np.inf) & self.can_mask, -np.inf, finite)

    def normal(self, length: int) -> Floats:
        return self.rng.standard_normal(length)

    def signs(self, length: int) -> Floats:
        return np.copysign(1.0, self.rng.random(length) - 0.5)

    def sign(self) -> float:
        return float(self.signs(1)[0])

    def size(self, least: float, most: float) -> float:
        """A number between two powers of two, with every exponent as likely as any other."""
        most = min(most, self.format.emax + 0.99)
        return float(2.0 ** self.rng.uniform(min(least, most - 1), most))

    def any_size(self) -> float:
        """As often of a size that models meet, as of any large one."""
        return self.size(0, 16 if self.rng.random() < 0.5 else self.format.emax + 1)

    def place(self, length: int) -> int:
        """Anywhere, but often at an end, or beside the edge of a block."""
        block = 2 ** int(self.rng.integers(length.bit_length()))
        anywhere = self.rng.integers(length)
        edges = [0, length - 1, block - 1, block, (length - 1) // block * block]
        choices = [*edges, anywhere, anywhere]
        return int(choices[self.rng.integers(len(choices))]) % length

    @property
    def absent(self) -> float:
        """An input that adds nothing to the sum."""
        return 0.0 if self.operation.is_norm else -np.inf

    def outlier(self) -> float:
        if self.operation.is_norm:
            return self.size(6, 15) * self.sign()
        return _OUTLIER_OF_A_SOFTMAX * self.size(0, 2)


def _ordinary(draw: Drawer, length: int) -> Floats:
    return draw.normal(length)


def _wide(draw: Drawer, length: int) -> Floats:
    return draw.normal(length) * draw.size(1, 9)


def _huge(draw: Drawer, length: int) -> Floats:
    return draw.rng.uniform(-1, 1, length) * draw.size(draw.format.emax / 4, draw.format.emax + 1)


def _largest(draw: Drawer, length: int) -> Floats:
    return draw.signs(length) * draw.format.largest


def _near_eps(draw: Drawer, length: int) -> Floats:
    """The variance is about eps, so that eps decides the result."""
    exponent = math.log2(draw.operation.eps or 1e-6) / 2
    return draw.normal(length) * draw.size(exponent - 4, exponent + 3)


def _tiny(draw: Drawer, length: int) -> Floats:
    return draw.normal(length) * draw.size(draw.format.emin, draw.format.emin / 3)


def _subnormal(draw: Drawer, length: int) -> Floats:
    return draw.rng.uniform(-1, 1, length) * 2.0**draw.format.emin


def _zeros(draw: Drawer, length: int) -> Floats:
    return draw.signs(length) * 0.0


def _equal(draw: Drawer, length: int) -> Floats:
    return np.full(length, draw.any_size() * draw.sign())


def _very_negative(draw: Drawer, length: int) -> Floats:
    return draw.normal(length) * 4 - draw.any_size() - 100


def _shifted(draw: Drawer, length: int) -> Floats:
    return draw.normal(length) + draw.size(0, 8) * draw.sign()


def _large_mean(draw: Drawer, length: int) -> Floats:
    """The spread is from one step of the mean to half of its digits."""
    mean = draw.size(0, 15)
    digits = draw.format.mantissa_bits
    spread: float = mean * 2.0 ** -draw.rng.uniform(digits / 2, digits)
    return draw.normal(length) * spread + mean * draw.sign()


def _nearly_equal(draw: Drawer, length: int) -> Floats:
    row = np.full(length, draw.size(0, 15))
    row[draw.place(length)] *= 1 + 2.0 ** (1 - draw.format.mantissa_bits)
    return row


def _with_outlier(draw: Drawer, length: int, place: int) -> Floats:
    row = draw.normal(length)
    row[place] = draw.outlier()
    return row


def _outlier(draw: Drawer, length: int) -> Floats:
    return _with_outlier(draw, length, draw.place(length))


def _outlier_first(draw: Drawer, length: int) -> Floats:
    return _with_outlier(draw, length, 0)


def _outlier_last(draw: Drawer, length: int) -> Floats:
    return _with_outlier(draw, length, length - 1)


def _few_terms(draw: Drawer, length: int) -> Floats:
    """So few terms count that the order of the sum hardly matters, at any length."""
    row = np.full(length, draw.absent)
    places = [length - 1, draw.place(length), draw.place(length)]
    row[places] = draw.normal(len(places)) * 3
    return row


def _exact_sum(draw: Drawer, length: int) -> Floats:
    """Terms of 1 in a softmax, and squares of 1, 4 or 16 in a norm."""
    if draw.operation.is_norm:
        sizes: Floats = draw.rng.choice([1.0, 2.0, 4.0], length)
        return sizes * draw.signs(length)
    row = draw.rng.choice([0.0, 0.0, -_OUTLIER_OF_A_SOFTMAX], length)
    row[draw.place(length)] = 0.0
    return row


def _one_and_many_small(draw: Drawer, length: int) -> Floats:
    """Small terms that matter only together, and that a narrow sum loses one by one."""
    small = 1 / 64 if draw.operation.is_norm else -8.5
    row = np.full(length, small)
    row[0] = 1.0 if draw.operation.is_norm else 0.0
    return row


def _rising(draw: Drawer, length: int) -> Floats:
    """The maximum grows at every step."""
    return np.sort(draw.normal(length)) * draw.size(-2, 6)


def _any_bits(draw: Drawer, length: int) -> Floats:
    first, last = draw.format.ordinal(draw.low), draw.format.ordinal(draw.high)
    return draw.format.from_ordinals(draw.rng.integers(first, last, length, endpoint=True))


def _across_the_range(draw: Drawer, length: int) -> Floats:
    share = draw.rng.random(length)
    return draw.low * share + draw.high * (1 - share)


def _masked_at_random(draw: Drawer, length: int) -> Floats:
    row = np.where(draw.rng.random(length) < 0.5, draw.absent, draw.normal(length) * 3)
    row[draw.place(length)] = 1.0
    return row


def _masked_start(draw: Drawer, length: int) -> Floats:
    row = draw.normal(length)
    row[: max(draw.place(length), length // 2)] = draw.absent
    return row


def _masked_end(draw: Drawer, length: int) -> Floats:
    row = draw.normal(length) * 3
    row[draw.place(length) + 1 :] = draw.absent
    return row


def _masked_but_last(draw: Drawer, length: int) -> Floats:
    """What is left is so negative that a finite stand-in for -∞ outweighs it."""
    row = np.full(length, draw.absent)
    row[-1] = -draw.any_size()
    return row


ROW_KINDS: dict[str, Callable[[Drawer, int], Floats]] = {
    "ordinary": _ordinary,
    "outlier-last": _outlier_last,
    "very-negative": _very_negative,
    "near-eps": _near_eps,
    "exact-sum": _exact_sum,
    "masked-start": _masked_start,
    "wide": _wide,
    "equal": _equal,
    "large-mean": _large_mean,
    "few-terms": _few_terms,
    "huge": _huge,
    "zeros": _zeros,
    "outlier": _outlier,
    "masked-end": _masked_end,
    "tiny": _tiny,
    "shifted": _shifted,
    "one-and-many-small": _one_and_many_small,
    "rising": _rising,
    "largest": _largest,
    "subnormal": _subnormal,
    "masked-at-random": _masked_at_random,
    "nearly-equal": _nearly_equal,
    "outlier-first": _outlier_first,
    "any-bits": _any_bits,
    "masked-but-last": _masked_but_last,
    "across-the-range": _across_the_range,
}


def upstream_rows(draw: Drawer, shape: tuple[int, int], fmt: Format) -> Floats:
    """Each row is normal numbers, small integers, all of one sign, or one -1 as from a loss."""
    rows, length = shape
    normal = draw.rng.standard_normal(shape)
    single = np.where(np.arange(length) == draw.rng.integers(length, size=(rows, 1)), -1.0, 0.0)
    choices = [normal, np.rint(normal), 0.5 + np.abs(normal), single]
    chosen = np.choose(draw.rng.integers(len(choices), size=(rows, 1)), choices)
    scales = draw.rng.choice([1.0, 1.0, 2.0**-6, 2.0**6], (rows, 1))
    return fmt.round(np.clip(chosen * scales, -fmt.largest, fmt.largest))
