"""Whether a matmul brings its operands into a narrower format, how, and from which shape on."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from fpcheck.conformance.probe.products.black_box import (
    TILE,
    Multiply,
    leading_count,
    least_where,
)
from fpcheck.conformance.trials.shapes import Shape, on_each_axis
from fpcheck.reference import Format
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES, RoundingMode
from fpcheck.reference.arrays import Floats

_USUAL_OPERANDS = (
    *("float32", "tf32", "bfloat16", "float16"),
    *("e4m3fn", "e4m3fn_sat", "e5m2", "e4m3", "e4m3fnuz", "e5m2fnuz"),
)
_SHAPES = (
    *(Shape(size, size, size) for size in (TILE, 32, 64)),
    *on_each_axis(4096, TILE, TILE),
    *(Shape(size, size, size) for size in (128, 256, 512, 1024)),
)
_MOST_SECONDS_OF_A_CALL = 1.0  # as expected from the shape before
_LEAST_TERMS = 2  # of the experiment

_ShapeTest = Callable[[Shape], bool]


class Narrowing(NamedTuple):
    """Operands are brought into `format`, as was seen at the shape `seen_at`.

    `least` holds the least batch, terms and units at which they are, each with the other two as in
    `seen_at`. `is_by_size` is false if those three do not decide it, as when their product does.
    """

    format: Format
    rounding: RoundingMode | Literal["unspecified"]
    seen_at: Shape
    least: Shape
    is_by_size: bool

    @property
    def is_everywhere(self) -> bool:
        return self.is_by_size and self.least == Shape(1, 1, 1)


class _Experiment(NamedTuple):
    """x·s - t·s, where t is x cut short. What is left is the tail of x as the kernel read it.

    The cancellation and the power of two s lift that tail to where a narrow output shows it.
    """

    multiply: Multiply
    format: Format
    output: Format

    def tails(self, x: Floats, heads: Floats, shape: Shape, side: int = 0) -> Floats:
        """With x among the first factors, or among the second for a `side` of 1."""
        fmt = self.format
        scale = 2.0 ** min(max(self.output.emin + fmt.mantissa_bits, 0), fmt.emax, 8)
        batch, terms, units = shape
        count, others = (batch, units) if side == 0 else (units, batch)
        scales = np.zeros((others, terms))
        scales[:, :2] = scale
        results = []
        for start in range(0, len(x), count):
            pairs = np.column_stack([x, -heads])[start : start + count]
            factors = np.zeros((count, terms))
            factors[: len(pairs), :2] = pairs
            if side == 0:
                results.append(self.multiply(factors, scales.T)[: len(pairs), 0])
            else:
                results.append(self.multiply(scales, factors.T)[0, : len(pairs)])
        return np.asarray(np.concatenate(results) / scale)

    def fraction_bits(self, shape: Shape, side: int) -> int:
        """The greatest n for which 1 + 2^-n is read whole."""
        tails = 2.0 ** -np.arange(1, self.visible_bits() + 1)
        got = self.tails(1 + tails, np.ones_like(tails), shape, side)
        return leading_count(got == tails)

    def visible_bits(self) -> int:
        """The fraction bits of the format, as far as the output's range lets them show."""
        lift = min(self.format.emax, 8)
        return min(self.format.mantissa_bits, lift - self.output.emin)

    def loses_bit(self, bit: int, shape: Shape, side: int) -> bool:
        tail = np.array([2.0**-bit])
        return bool(self.tails(1 + tail, np.ones(1), shape, side)[0] != tail[0])

    def rounding(self, bits: int, shape: Shape, side: int) -> RoundingMode | None:
        """From operands at each quarter of the last place kept, of either sign and parity."""
        quarters = np.tile(np.arange(8), 2)
        signs = np.repeat([1.0, -1.0], 8)
        x = self.format.round(signs * (1 + quarters * 2.0 ** (-bits - 2)))
        got = self.tails(x, signs, shape, side)
        kept = Format(self.format.exponent_bits, bits)
        for mode in ROUNDING_MODES:
            if np.array_equal(kept.round(x, mode) - signs, got):
                return mode
        return None


def find_narrowing(multiply: Multiply, fmt: Format, output: Format) -> Narrowing | None:
    """None if operands are kept whole in every shape tried, or if no format explains the loss."""
    experiment = _Experiment(multiply=multiply, format=fmt, output=output)
    last_bit = experiment.visible_bits()
    seconds_per_product = 0.0
    for shape in _SHAPES:
        if shape.products * seconds_per_product > _MOST_SECONDS_OF_A_CALL:
            continue
        timings = []
        for side in (0, 1):
            started = time.perf_counter()
            if experiment.loses_bit(last_bit, shape, side):
                return _measure(experiment, shape, side)
            timings.append(time.perf_counter() - started)
        seconds_per_product = min(timings) / shape.products  # the first call may have compiled
    return _narrowed_range(multiply, fmt, output)


def _narrowed_range(multiply: Multiply, fmt: Format, output: Format) -> Narrowing | None:
    """float16 keeps every bit of a bfloat16, but not its range."""
    half, shape = get_format("float16"), Shape(TILE, TILE, TILE)
    if fmt.emax <= half.emax or fmt.mantissa_bits > half.mantissa_bits:
        return None
    between_subnormals = np.array([1, 2, 3, 6, -1, -2, -3, -6]) * half.smallest / 4
    x = fmt.round(np.append(between_subnormals, 2.0 ** (half.emax + 2)))
    a = np.zeros((TILE, TILE))
    a[: len(x), 0] = x
    scales = np.where(np.abs(a[:, 0]) < 1, 2.0**half.emax, 2.0**half.emin)
    got = multiply(a, np.outer(np.eye(TILE)[0], scales)).diagonal()[: len(x)]
    for mode in ROUNDING_MODES:
        if np.array_equal(output.round(half.round(x, mode) * scales[: len(x)]), got):
            everywhere = Shape(1, 1, 1)
            return Narrowing(half, rounding=mode, seen_at=shape, least=everywhere, is_by_size=True)
    return None


def _measure(experiment: _Experiment, shape: Shape, side: int) -> Narrowing | None:
    bits = experiment.fraction_bits(shape, side)
    if not 0 < bits < experiment.visible_bits():
        return None
    modes = {experiment.rounding(bits, shape, tried) for tried in (0, 1)}
    if modes == {None}:
        return None
    mode = modes.pop() if len(modes) == 1 else None
    operands = _format_by_range(experiment, bits, shape, side)

    def is_narrowed(tried: Shape) -> bool:
        return experiment.loses_bit(bits + 1, tried, side)

    least = Shape(*(_least_size(is_narrowed, shape, axis) for axis in Shape._fields))
    return Narrowing(
        format=operands,
        rounding=mode or "unspecified",
        seen_at=shape,
        least=least,
        is_by_size=_is_decided_by(least, is_narrowed),
    )


def _least_size(is_narrowed: _ShapeTest, shape: Shape, axis: str) -> int:
    def is_narrowed_at(size: int) -> bool:
        return is_narrowed(shape._replace(**{axis: size}))

    lowest = _LEAST_TERMS if axis == "terms" else 1
    if is_narrowed_at(lowest):
        return 1
    return least_where(is_narrowed_at, fails_at=lowest, holds_at=getattr(shape, axis))


def _is_decided_by(least: Shape, is_narrowed: _ShapeTest) -> bool:
    """Whether the least sizes together are narrowed too, and so is a ragged shape beside them."""
    corner = least._replace(terms=max(least.terms, _LEAST_TERMS))
    return is_narrowed(corner) and is_narrowed(Shape(*(size + 1 for size in corner)))


def _format_by_range(experiment: _Experiment, bits: int, shape: Shape, side: int) -> Format:
    """The format of that precision whose range fits what becomes of huge and tiny factors."""
    fmt = experiment.format
    usual = [get_format(name) for name in _USUAL_OPERANDS]
    formats = [narrow for narrow in usual if narrow.mantissa_bits == bits]
    formats = [narrow for narrow in formats if not holds(narrow, fmt)]
    formats.append(Format(fmt.exponent_bits, bits))
    reach = min(fmt.emax, -fmt.emin)
    exponents = [power for power in (8, 9, 16, 17, 128, -11, -18, -26, -151) if abs(power) <= reach]
    x = np.ldexp(1.0, exponents)
    got = _read_back(experiment, x, shape, side)
    for narrow in formats:
        expected = experiment.output.round(narrow.round(x))
        is_overflow = ~np.isfinite(expected) & ~np.isfinite(got)
        if ((expected == got) | is_overflow).all():
            return narrow
    return formats[0]


def _read_back(experiment: _Experiment, x: Floats, shape: Shape, side: int) -> Floats:
    """Each factor as the kernel read it, from its product with 1."""
    rows, columns = np.zeros((shape.batch, shape.terms)), np.zeros((shape.units, shape.terms))
    rows[: len(x), 0], columns[: len(x), 0] = (x, 1) if side == 0 else (1, x)
    return experiment.multiply(rows, columns.T).diagonal()[: len(x)]
