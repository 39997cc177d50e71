"""Choosing weights, by exact arithmetic in the format."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.scalars import multiply, quickly_rounded
from fpcheck.reference.errors import NotCovered

Plan = TypeVar("Plan")

QUARTERS = (1.0, 1.25, 1.5, 1.75)  # the mantissas that every theorem format has


def nearest(fmt: Format, number: float) -> float:
    """The finite value nearest to `number`."""
    within = max(-fmt.largest, min(number, fmt.largest))
    return quickly_rounded(fmt, float(within)) or fmt.round_ratio(*within.as_integer_ratio())


def power_below(number: float) -> float:
    """The largest power of two that is at most a finite `number` ≥ 0; 0 for 0."""
    return math.ldexp(0.5, math.frexp(number)[1]) if number else 0.0


def power_above(number: float) -> float:
    """The least power of two that is at least a finite `number` ≥ 0; 0 for 0."""
    below = power_below(number)
    return below if below == number else 2 * below


def largest_weight(fmt: Format, *factors: float) -> float:
    """A weight, Ω or within an ulp of the largest, whose product with each factor is finite."""
    factor = max(1.0, *map(abs, factors))
    weight = nearest(fmt, fmt.largest / factor)
    return weight if math.isfinite(multiply(fmt, weight, factor)) else fmt.next_down(weight)


def weights_near(fmt: Format, wanted: float, cap: float) -> Iterator[float]:
    """The positive weights up to `cap` that are closest to `wanted`, the best first."""
    centre = max(nearest(fmt, min(wanted, cap)), fmt.smallest)
    yield centre
    place = fmt.ordinal(centre)
    for step in (-1, 1, -2, 2):
        if 0 < (weight := fmt.from_ordinal(place + step)) <= cap:
            yield weight


def doubling(fmt: Format, estimate: float, cap: float) -> Iterator[float]:
    """Powers of two from just under `estimate` upward, and then `cap` itself."""
    weight = max(power_below(min(estimate, cap)), fmt.smallest)
    while weight < cap:
        yield weight
        weight *= 2
    yield cap


def solve(fmt: Format, factor: float, product: float) -> float | None:
    """A weight w with w ⊗ factor = product, if there is one."""
    for weight in weights_near(fmt, abs(product / factor), fmt.largest):
        if multiply(fmt, weight, abs(factor)) == abs(product):
            return weight if (factor > 0) == (product > 0) else -weight
    return None


class Stage(NamedTuple):
    """One layer of a backward pass: y becomes (y ⊗ w) ⊗ slope, for a weight 0 < w ≤ cap."""

    cap: float
    slope: float


@lru_cache(maxsize=2**12)
def transfer(fmt: Format, start: float, target: float, *stages: Stage) -> tuple[float, ...] | None:
    """Weights that take a gradient `start` > 0 to `target`, a power of two or its lower neighbour.

    Each stage goes as far toward the target as its cap allows, and aims at a power of two. One
    product brings any mantissa next to 1 and a second lands on it, so the search is short.
    """
    if _furthest_reach(fmt, start, stages) < target:
        return None
    first, *later = stages
    aim = target
    if later:
        within_reach = min(min(start * first.cap, fmt.largest) * first.slope, fmt.largest)
        aim = max(min(target, power_below(within_reach)), fmt.smallest)
    for weight in weights_near(fmt, aim / start / first.slope, first.cap):
        reached = multiply(fmt, multiply(fmt, start, weight), first.slope)
        if not later:
            if reached == target:
                return (weight,)
        elif 0 < reached < math.inf:
            later_weights = transfer(fmt, reached, target, *later)
            if later_weights is not None:
                return (weight, *later_weights)
    return None


def _furthest_reach(fmt: Format, start: float, stages: Sequence[Stage]) -> float:
    """How large the stages can make a gradient, with a quarter to spare for each rounding."""
    furthest = start
    for stage in stages:
        furthest = min(furthest * stage.cap, fmt.largest) * stage.slope * 1.25
    return furthest


def split_sum(
    fmt: Format, total: float, plan: Callable[[float], Plan | None], most: int
) -> Sequence[Plan]:
    """Plans for at most `most` parts that add up to `total` exactly, in the order given.

    A part that `plan` cannot deliver gives up its leading bit, or is halved if it has only one.
    Every partial sum is then a multiple of ulp(total) no larger than `total`, so none is rounded.
    """
    plans: list[Plan] = []
    pending = [total]
    while pending:
        part = pending.pop()
        if (found := plan(part)) is not None:
            plans.append(found)
            continue
        head = math.copysign(power_below(abs(part)), part)
        if head == part:
            head /= 2
        if abs(head) < fmt.ulp(total) or len(plans) + len(pending) + 2 > most:
            raise NotCovered(f"no {most:,} units of this activation deliver {total!r} in {fmt}")
        pending += [part - head, head]
    return plans
