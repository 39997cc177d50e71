"""A dot product under any declaration that fixes it, one rational operation at a time.

It is written from docs/declarations.md, and shares no logic with the arrays and the compiled loops
behind `matmul`. An order is a tree of lists here, whose children are added from left to right.
"""

import math
import re

import numpy as np

from fpcheck.reference import get_format
from fpcheck.reference.accumulation.exact_blocks import fused_step
from fpcheck.reference.arithmetic import exact

BIAS = "c"


def exact_matmul(fmt, rules, a, b, c):
    """For matrices a, b and c of float64."""
    twin = ExactDot(fmt, rules)
    results = np.empty(c.shape)
    for (row, column), bias in np.ndenumerate(c):
        results[row, column] = twin.dot(a[row].tolist(), b[:, column].tolist(), float(bias))
    return results


def halved(parts, first_length):
    if len(parts) == 1:
        return parts[0]
    cut = first_length(len(parts))
    return [halved(parts[:cut], first_length), halved(parts[cut:], first_length)]


def by_neighbours(parts):
    return halved(parts, lambda count: 2 ** ((count - 1).bit_length() - 1))


def folded(lanes):
    """The last addition joins the even lanes with the odd ones."""
    return lanes[0] if len(lanes) == 1 else [folded(lanes[::2]), folded(lanes[1::2])]


def tree_of(order, terms):
    """The children of the root."""
    name, *options = re.findall(r"[\w-]+", order)
    if name == "right-to-left":
        return terms[::-1]
    if name == "swapped-pairs":
        return [term for at in range(0, len(terms), 2) for term in terms[at : at + 2][::-1]]
    if name == "blocks":
        return runs_of(terms, int(options[0]))
    if name == "lanes":
        return in_lanes(terms, int(options[0]), options[1:])
    if name == "left-to-right" or len(terms) == 1:
        return terms
    if "adjacent" in options:
        return by_neighbours(terms)
    if "long-first" in options:
        return halved(terms, lambda count: math.ceil(count / 2))
    return halved(terms, lambda count: count // 2)


def runs_of(terms, length):
    return [terms[start : start + length] for start in range(0, len(terms), length)]


def in_lanes(terms, count, options):
    end = len(terms) // count * count if "tail" in options else len(terms)
    lanes = [terms[lane:end:count] for lane in range(min(count, end))]
    if not lanes:
        return terms
    if "tree" in options:
        lanes = by_neighbours(lanes)
    elif "fold" in options:
        lanes = folded(lanes)
    return [lanes, *terms[end:]]


def started_by(first, tree):
    if isinstance(tree, list):
        return [started_by(first, tree[0]), *tree[1:]]
    return [first, tree]


def is_within(narrow, wide):
    probes = [narrow.largest, narrow.smallest, 2.0**narrow.emin + narrow.smallest]
    return wide.mantissa_bits >= narrow.mantissa_bits and wide.contains(probes).all()


class ExactDot:
    def __init__(self, fmt, rules):
        self.format, self.rules = fmt, rules
        self.accumulator = rules.accumulator_for(fmt)
        self.output = rules.output_for(fmt)
        self.bias_format = self.output if is_within(fmt, self.output) else fmt

    def dot(self, left, right, c):
        rules, accumulator = self.rules, self.accumulator
        pairs = [(self.factor(x), self.factor(y)) for x, y in zip(left, right, strict=True)]
        c = self.read(self.bias_format, c)
        bias = rounded(accumulator, c)
        if rules.split_k == 1 and rules.split_size is None:
            total = self.run(pairs, bias, rules.bias)
        else:
            total = self.split(pairs, bias)
        if rules.bias == "last":
            total = self.add(accumulator, total, bias)
        result = self.written(self.output, total, rules.output_rounding)
        return self.add(self.output, result, c) if rules.bias == "after-rounding" else result

    def factor(self, x):
        x = self.read(self.format, x)
        if self.rules.operands is None:
            return x
        operands = get_format(self.rules.operands)
        return self.read(operands, rounded(operands, x, self.rules.operand_rounding))

    def split(self, pairs, bias):
        rules = self.rules
        first, *others = runs_of(pairs, rules.split_size or math.ceil(len(pairs) / rules.split_k))
        total = self.partial(self.run(first, bias, "first" if rules.bias == "first" else None))
        if rules.bias == "after-first-block":
            total = self.add(self.accumulator, total, bias)
        for run in others:
            total = self.add(self.accumulator, total, self.partial(self.run(run, bias, None)))
        return total

    def partial(self, total):
        if self.rules.partials is None:
            return total
        partials = get_format(self.rules.partials)
        return rounded(self.accumulator, self.read(partials, self.written(partials, total)))

    def run(self, pairs, bias, place):
        if self.rules.block_size is not None:
            return self.in_blocks(pairs, bias, place)
        tree = tree_of(self.rules.order, pairs)
        if place == "first":
            tree = started_by((BIAS, bias), tree)
        elif place == "after-first-block":
            has_groups = self.rules.order.startswith(("blocks", "lanes"))
            is_rounded_alone = has_groups and isinstance(tree[0], list)
            tree = [tree[0], [(BIAS, bias)] if is_rounded_alone else (BIAS, bias), *tree[1:]]
        return self.sum_of(tree)

    def in_blocks(self, pairs, bias, place):
        size, accumulator = self.rules.block_size, self.accumulator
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

    def sum_of(self, tree):
        if isinstance(tree, tuple):
            return self.product(*tree)
        total = self.sum_of(tree[0])
        for branch in tree[1:]:
            if isinstance(branch, tuple) and self.rules.fma and not self.rules.rounds_products:
                total = self.fma(*branch, total)
            else:
                total = self.add(self.accumulator, total, self.sum_of(branch))
        return total

    def product(self, x, y):
        if x == BIAS and self.rules.rounds_products:
            return self.flushed(self.bias_format, y, "outputs")
        into = self.format if self.rules.rounds_products else self.accumulator
        return self.written(into, exact.multiply(self.unclipped(into), 1.0 if x == BIAS else x, y))

    def add(self, into, x, y):
        total = exact.add(self.unclipped(into), self.read(into, x), self.read(into, y))
        return self.written(into, total)

    def fma(self, x, y, total):
        into = self.accumulator
        y, total = self.read(into, y), self.read(into, total)
        return self.written(
            into, exact.fma(self.unclipped(into), 1.0 if x == BIAS else x, y, total)
        )

    def saturates(self, fmt):
        return self.rules.saturates and fmt in (self.format, self.output)

    def unclipped(self, fmt):
        """A format whose overflow `written` can still turn into the largest value."""
        return fmt.saturating() if self.saturates(fmt) and not fmt.has_infinity else fmt

    def written(self, into, x, mode="nearest-even"):
        if self.saturates(into) and abs(x) > into.largest:
            x = math.copysign(into.largest, x)
        return self.flushed(into, rounded(into, x, mode), "outputs")

    def read(self, fmt, x):
        return self.flushed(fmt, x, "inputs")

    def flushed(self, fmt, x, side):
        if self.rules.flushes_subnormals in (True, side) and abs(x) < 2.0**fmt.emin:
            return math.copysign(0.0, x) if fmt.has_negative_zero else 0.0
        return x


def rounded(fmt, x, mode="nearest-even"):
    if math.isinf(x):
        return math.copysign(fmt.overflow, x)
    if math.isnan(x) or (x == 0 and fmt.has_negative_zero):
        return x
    return fmt.round_ratio(*x.as_integer_ratio(), mode)


def wild_values(rng, fmt, shape):
    """Values of one of several spreads: ordinary, tiny, huge or any, with zeros, ∞ and NaN."""
    least = fmt.emin - fmt.mantissa_bits
    spreads = [(-2, 2), (-14, 2), (least // 2 - 2, fmt.emin // 2 + 2), (least, fmt.emin + 2)]
    spreads += [(fmt.emax // 2 - 1, fmt.emax // 2 + 1), (least, fmt.emax)]
    low, high = spreads[rng.integers(len(spreads))]
    significands = rng.uniform(-2, 2, shape)
    if rng.random() < 0.5:  # few bits make ties and cancellation common
        significands = np.trunc(4 * significands) / 4
    values = fmt.round(np.ldexp(significands, rng.integers(low, high + 1, shape)), "toward-zero")
    rare = [0.0, -0.0, 0.0, fmt.largest, -fmt.smallest]
    if fmt.has_nan and rng.random() < 0.2:
        rare += [math.inf, -math.inf, math.nan]
    is_rare = rng.random(shape) < rng.choice([0, 0.05, 0.7])
    return fmt.round(np.where(is_rare, rng.choice(rare, shape), values))
