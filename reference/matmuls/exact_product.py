"""A dot product under any declaration that fixes it, one rational operation at a time.

It is written from docs/declarations.md, and shares no logic with the arrays and the compiled loops
behind `matmul`.
"""

import math

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.exact_blocks import fused_step
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounding_mode
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.exact_orders import Tree, runs_of, started_by, tree_of

_Pairs = list[tuple[float, float]]


def exact_matmul(fmt: Format, rules: Arithmetic, a: Floats, b: Floats, c: Floats) -> Floats:
    """For matrices a, b and c of float64."""
    twin = _ExactDot(fmt, rules)
    results = np.empty(c.shape)
    for (row, column), bias in np.ndenumerate(c):
        results[row, column] = twin.dot(a[row].tolist(), b[:, column].tolist(), float(bias))
    return results


def _is_within(narrow: Format, wide: Format) -> bool:
    probes = [narrow.largest, narrow.smallest, 2.0**narrow.emin + narrow.smallest]
    return wide.mantissa_bits >= narrow.mantissa_bits and bool(wide.contains(probes).all())


class _ExactDot:
    def __init__(self, fmt: Format, rules: Arithmetic) -> None:
        self.format, self.rules = fmt, rules
        self.accumulator = rules.accumulator_for(fmt)
        self.output = rules.output_for(fmt)
        self.bias_format = self.output if _is_within(fmt, self.output) else fmt

    def dot(self, left: list[float], right: list[float], c: float) -> float:
        rules, accumulator = self.rules, self.accumulator
        pairs = [(self.factor(x), self.factor(y)) for x, y in zip(left, right, strict=True)]
        c = self.read(self.bias_format, c)
        bias = _rounded(accumulator, c)
        if rules.split_k == 1 and rules.split_size is None:
            total = self.run(pairs, bias, rules.bias)
        else:
            total = self.split(pairs, bias)
        if rules.bias == "last":
            total = self.add(accumulator, total, bias)
        result = self.written(self.output, total, rules.output_rounding)
        return self.add(self.output, result, c) if rules.bias == "after-rounding" else result

    def factor(self, x: float) -> float:
        x = self.read(self.format, x)
        if self.rules.operands is None:
            return x
        operands = get_format(self.rules.operands)
        return self.read(
            operands, _rounded(operands, x, rounding_mode(self.rules.operand_rounding))
        )

    def split(self, pairs: _Pairs, bias: float) -> float:
        rules = self.rules
        length = rules.split_size or math.ceil(len(pairs) / int(rules.split_k))
        first, *others = runs_of(pairs, length)
        total = self.partial(self.run(first, bias, "first" if rules.bias == "first" else None))
        if rules.bias == "after-first-block":
            total = self.add(self.accumulator, total, bias)
        for run in others:
            total = self.add(self.accumulator, total, self.partial(self.run(run, bias, None)))
        return total

    def partial(self, total: float) -> float:
        if self.rules.partials is None:
            return total
        partials = get_format(self.rules.partials)
        return _rounded(self.accumulator, self.read(partials, self.written(partials, total)))

    def run(self, pairs: _Pairs, bias: float, place: str | None) -> float:
        if self.rules.block_size is not None:
            return self.in_blocks(self.rules.block_size, pairs, bias, place)
        tree = tree_of(self.rules.order, list(pairs))
        if place == "first":
            tree = started_by((None, bias), tree)
        elif place == "after-first-block":
            has_groups = self.rules.order.startswith(("blocks", "lanes"))
            is_rounded_alone = has_groups and isinstance(tree[0], list)
            tree = [tree[0], [(None, bias)] if is_rounded_alone else (None, bias), *tree[1:]]
        return self.sum_of(tree)

    def in_blocks(self, size: int, pairs: _Pairs, bias: float, place: str | None) -> float:
        accumulator = self.accumulator
        blocks = runs_of(pairs, size)
        if self.rules.order == "alternate-pairs":
            blocks = [
                [pair for at, pair in enumerate(two_blocks) if at // 2 % 2 == parity]
                for two_blocks in runs_of(pairs, 2 * size)
                for parity in (0, 1)
            ]
        total = bias if place == "first" else 0.0
        for number, block in enumerate(blocks):
            total = fused_step(self.rules, self.format, block, self.read(accumulator, total))
            total = self.flushed(accumulator, total, "outputs") + 0.0
            if number == 0 and place == "after-first-block":
                total = self.add(accumulator, total, bias)
        return total

    def sum_of(self, tree: Tree) -> float:
        if isinstance(tree, tuple):
            return self.product(*tree)
        total = self.sum_of(tree[0])
        for branch in tree[1:]:
            if isinstance(branch, tuple) and self.rules.fma and not self.rules.rounds_products:
                total = self.fma(*branch, total)
            else:
                total = self.add(self.accumulator, total, self.sum_of(branch))
        return total

    def product(self, x: float | None, y: float) -> float:
        if x is None and self.rules.rounds_products:
            return self.flushed(self.bias_format, y, "outputs")
        into = self.format if self.rules.rounds_products else self.accumulator
        return self.written(into, exact.multiply(self.unclipped(into), 1.0 if x is None else x, y))

    def add(self, into: Format, x: float, y: float) -> float:
        total = exact.add(self.unclipped(into), self.read(into, x), self.read(into, y))
        return self.written(into, total)

    def fma(self, x: float | None, y: float, total: float) -> float:
        into = self.accumulator
        y, total = self.read(into, y), self.read(into, total)
        return self.written(
            into, exact.fma(self.unclipped(into), 1.0 if x is None else x, y, total)
        )

    def saturates(self, fmt: Format) -> bool:
        return self.rules.saturates and fmt in (self.format, self.output)

    def unclipped(self, fmt: Format) -> Format:
        """A format whose overflow `written` can still turn into the largest value."""
        return fmt.saturating() if self.saturates(fmt) and not fmt.has_infinity else fmt

    def written(self, into: Format, x: float, mode: RoundingMode = "nearest-even") -> float:
        if self.saturates(into) and abs(x) > into.largest:
            x = math.copysign(into.largest, x)
        return self.flushed(into, _rounded(into, x, mode), "outputs")

    def read(self, fmt: Format, x: float) -> float:
        return self.flushed(fmt, x, "inputs")

    def flushed(self, fmt: Format, x: float, side: str) -> float:
        if self.rules.flushes_subnormals in (True, side) and abs(x) < 2.0**fmt.emin:
            return math.copysign(0.0, x) if fmt.has_negative_zero else 0.0
        return x


def _rounded(fmt: Format, x: float, mode: RoundingMode = "nearest-even") -> float:
    if math.isinf(x):
        return math.copysign(fmt.overflow, x)
    if math.isnan(x) or (x == 0 and fmt.has_negative_zero):
        return x
    return fmt.round_ratio(*x.as_integer_ratio(), mode)
