"""Other casts that a kernel may be. They only name a fault, and never decide what passes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.audit.casts.request import Cast
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.blocks import BLOCK_SIZE, SCALE_RULES, ScaleRule
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES, RoundingMode
from fpcheck.reference.arrays import AnyArray, Floats, Mask, same_bits

ROW_LENGTH = 1024  # of the matrices that a kernel gets
_ROWS_OF_EVIDENCE = 24
_OTHER_BLOCK_SIZES = (16, 64, 128)
_MIDDLE_FORMATS = ("float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_MOST_UNEXPLAINED = 0.25  # of the wrong results


class Lookalike(NamedTuple):
    """Its scales are those of its rule, times `scale_factor`.

    If it has a `middle` format, it rounds into that first, in `middle_rounding`. That is
    after it has divided by the scales, unless it `scales_after_middle`.
    """

    rounding: RoundingMode
    scale_rule: ScaleRule
    scale_factor: float = 1.0
    block_size: int = BLOCK_SIZE
    middle: Format | None = None
    middle_rounding: RoundingMode = "nearest-even"
    scales_after_middle: bool = False

    @classmethod
    def declared_by(cls, cast: Cast) -> "Lookalike":
        return cls(rounding=cast.rounding, scale_rule=cast.scale_rule)

    def scales(self, cast: Cast, x: Floats) -> Floats:
        """The scale of each input. Without blocks it is 1."""
        if cast.blocks is None:
            return np.ones(x.shape)
        leaders = np.maximum.reduceat(np.abs(x).ravel(), np.arange(0, x.size, self.block_size))
        if self.scales_after_middle:
            leaders = self._through_middle(leaders)
        leaders = leaders[:, None] * self.scale_factor
        scales = cast.blocks.quantize(leaders, scale_rule=self.scale_rule).scales
        return np.repeat(scales, self.block_size)[: x.size].reshape(x.shape)

    def gives(self, cast: Cast, x: Floats, scales: Floats, got: Floats) -> Mask:
        """Which of the kernel's results this cast gives too, with those scales."""
        if self.scales_after_middle:
            scaled = self._through_middle(x) / scales
        else:
            scaled = self._through_middle(x / scales)
        results = cast.round_element(scaled, self.rounding) * scales
        return are_equal(cast.allowing_overflow(results, got), got)

    def _through_middle(self, x: Floats) -> Floats:
        return x if self.middle is None else self.middle.round(x, self.middle_rounding)


def are_equal(first: Floats, second: Floats) -> Mask:
    """NaN equals NaN, and the sign of a zero does not count."""
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def is_flushed(cast: Cast, x: Floats, got: Floats, scales: Floats) -> Mask:
    """Where the result is 0, and the input is subnormal in either format."""
    least_normal = np.fmax(2.0**cast.output.emin * scales, 2.0**cast.format.emin)
    return np.asarray((got == 0) & (np.abs(x) < least_normal))


def best_lookalike(cast: Cast, x: Floats, got: Floats, expected: Floats) -> Lookalike:
    """The one that gives most of the results, or the declared cast if none is much better.

    One wrong result fits many explanations, so all are weighed on the same rows of right and wrong
    results. Those that show a fault of another kind, such as flushing, are no evidence.
    """
    declared = Lookalike.declared_by(cast)
    if same_bits(got, expected).all():
        return declared
    is_evidence = np.isfinite(got) & np.isfinite(expected)
    is_evidence &= ~is_flushed(cast, x, got, declared.scales(cast, x)) | (expected == 0)
    wrong_in_rows = _in_rows(is_evidence & (got != expected)).sum(axis=1)
    rows = np.argsort(-wrong_in_rows, kind="stable")[:_ROWS_OF_EVIDENCE]
    x, got, is_evidence = _in_rows(x)[rows], _in_rows(got)[rows], _in_rows(is_evidence)[rows]

    def misses(lookalike: Lookalike) -> int:
        agrees = lookalike.gives(cast, x, lookalike.scales(cast, x), got)
        return int(np.count_nonzero(is_evidence & ~agrees))

    best = min([declared, *_lookalikes(cast)], key=misses)
    return best if misses(best) <= _MOST_UNEXPLAINED * misses(declared) else declared


def _in_rows(vector: AnyArray) -> AnyArray:
    return np.resize(vector, (-(-len(vector) // ROW_LENGTH), ROW_LENGTH))


def _lookalikes(cast: Cast) -> Iterator[Lookalike]:
    """The likelier come first, and win where the inputs cannot tell two apart."""
    declared = Lookalike.declared_by(cast)
    scalings = [declared]
    if cast.blocks:
        scalings += [declared._replace(scale_rule=rule) for rule in SCALE_RULES]
        factors = (2.0, 0.5, 2.0**cast.output.emax)  # the last leaves out the elements' range
        scalings += [declared._replace(scale_factor=factor) for factor in factors]
        scalings += [declared._replace(block_size=size) for size in _OTHER_BLOCK_SIZES]
    for scaling in dict.fromkeys(scalings):
        for mode in dict.fromkeys([cast.rounding, *ROUNDING_MODES]):
            yield scaling._replace(rounding=mode)

    precisions = range(max(cast.output.mantissa_bits, 1), cast.format.mantissa_bits)
    middles = [*map(get_format, _MIDDLE_FORMATS), *(Format(11, bits) for bits in precisions)]
    for middle in middles:
        yield declared._replace(middle=middle)
        yield declared._replace(middle=middle, middle_rounding="toward-zero")
        if cast.blocks:
            yield declared._replace(middle=middle, scales_after_middle=True)
