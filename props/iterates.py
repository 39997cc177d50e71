"""The laws of deep iterates, each as a claim about one map. They are checked by plain stepping."""

import math
from collections import Counter
from fractions import Fraction
from functools import reduce
from operator import truediv

import numpy as np

from fpcheck.harness.claims import Refuted, require_rows, statement
from fpcheck.reference import Format, Network
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arrays import Integers, same_bits
from fpcheck.reference.iterates.deep import deep_iterate
from fpcheck.reference.iterates.maps import get_map
from fpcheck.reference.iterates.shortcuts import fit_or_refute


def _power(successor: Integers, count: int) -> Integers:
    result = np.arange(len(successor))
    for bit in f"{count:b}":
        result = successor[result[result]] if bit == "1" else result[result]
    return result


@statement("deep-iterate")
def deep_iterate_laws(source: str | Network, fmt: Format, low: float, high: float) -> int:
    """Of f^T to f^(T+P-1) exactly one is idempotent, and it is e = f^N.

    It commutes with f, its image is the periodic states, and f∘e = e only when P = 1.
    """
    f = get_map(source, fmt)
    found = deep_iterate(f, low, high)
    numbers = {it.tobytes(): k for k, it in enumerate(found.states)}
    states = list(found.states)
    steps: list[int] = []
    while len(steps) < len(states):
        for image in f(np.array(states[len(steps) :])):
            steps.append(numbers.setdefault(image.tobytes(), len(states)))
            states += [image] * (steps[-1] == len(states))
    step, periodic, tail = np.array(steps), set(steps) | set(range(len(found.states))), 0
    while (image_set := {steps[it] for it in periodic}) != periodic:
        periodic, tail = image_set, tail + 1
    cycles: Counter[int] = Counter()
    unseen = set(periodic)
    while unseen:
        state, before = next(iter(unseen)), len(unseen)
        while state in unseen:
            unseen.remove(state)
            state = steps[state]
        cycles[before - len(unseen)] += 1
    period, e = math.lcm(*cycles), _power(step, found.power)
    deep = (_power(step, n) for n in range(tail, tail + min(period, 64)))
    laws = {
        "the tail, the cycles or the states outside are wrong": (tail, cycles, len(states))
        == (found.tail, found.cycles, len(found.states) + found.outside),
        "N is not the least positive multiple of P from T": found.power % period == 0
        and max(tail, 1) <= found.power < max(tail, 1) + period,
        "e is not idempotent": (e[e] == e).all(),
        "another deep iterate is idempotent": all(
            (it == e).all() for it in deep if (it[it] == it).all()
        ),
        "e does not commute with f": (e[step] == step[e]).all(),
        "the image of e is not the periodic states": set(e.tolist()) == periodic,
        "f∘e = e is not the same as P = 1": (step[e] == e).all() == (period == 1),
    }
    for message in (message for message, holds in laws.items() if not holds):
        raise Refuted(message)
    expected = np.array(states)[e[: len(found.states)]]
    agree = same_bits(found.limits, expected)
    return require_rows(
        agree, "a limit is not f^N", x=found.states, got=found.limits, expected=expected
    )


@statement("contraction")
def contraction(fmt: Format, slope: float, offset: float, bound: float) -> int:
    """If the real map contracts by q and a step errs by at most β, orbits end within β/(1-q).

    The map is max(slope·x + offset, 0), on a range [0, bound] that it keeps.
    """
    a, b = Fraction(slope), Fraction(offset)
    found = deep_iterate(get_map(f"max({slope!r}*x + {offset!r}, 0)", fmt), 0, bound)
    states = found.states[:, 0].tolist()
    steps = (max(exact.add(fmt, exact.multiply(fmt, slope, x), offset), 0) for x in states)
    beta = max(
        abs(Fraction(y) - max(a * Fraction(x) + b, Fraction(0)))
        for x, y in zip(states, steps, strict=True)
    )
    fixed, reach = max(b / (1 - a), Fraction(0)), beta / (1 - abs(a))
    near = [abs(Fraction(it) - fixed) <= reach for it in found.limits[:, 0].tolist()]
    return require_rows(
        near, f"an orbit ends further than {float(reach)!r}", x=states, got=found.limits
    )


@statement("polynomial-shortcut")
def shortcut_is_right(x: list[float], y: list[float], degree: int, tolerance: float) -> int:
    """A fit is within the tolerance everywhere. A refutation's divided difference forbids any."""
    found, table = (
        fit_or_refute(np.array(x), np.array(y), degree, Fraction(tolerance)),
        dict(zip(x, y, strict=True)),
    )
    if found.verdict == "exhausted" and len(found.coefficients) <= degree + 1:
        u = [(Fraction(it) - Fraction(found.centre)) / Fraction(found.scale) for it in x]
        fits = [sum(Fraction(c) * it**k for k, c in enumerate(found.coefficients)) for it in u]
        near = [
            abs(a - Fraction(b)) <= min(tolerance, found.error)
            for a, b in zip(fits, y, strict=True)
        ]
        return require_rows(near, "the fit is off", x=x, expected=y)
    if found.verdict == "unknown":
        return 0
    # The weights of this difference take every polynomial of the degree to 0.
    points, weights = [Fraction(it) for it in set(found.witness)], {}
    for a in points:
        weights[float(a)] = reduce(truediv, (a - b for b in points if b != a), Fraction(1))
    difference = sum(weight * Fraction(table[a]) for a, weight in weights.items())
    most = Fraction(tolerance) * sum(abs(it) for it in weights.values())
    if len(points) != degree + 2 or -most <= difference <= most:
        raise Refuted("the witness forbids no polynomial", x=found.witness)
    return len(points)
