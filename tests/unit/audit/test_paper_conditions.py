"""The search for the paper's Conditions 2 and 3, against their statements tried on every case."""

from fractions import Fraction
from itertools import product
from math import isfinite

import numpy as np
import pytest

from fpcheck.audit import paper_conditions
from fpcheck.audit.paper_conditions import search_paper_conditions
from fpcheck.reference import THEOREM_ACTIVATIONS, get_activation, get_format
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.rounded import Entries
from fpcheck.reference.activations.samples import sample_inputs

TINY = get_format("e3m2")


def search(name, fmt):
    activation = get_activation(name, fmt)
    return activation, search_paper_conditions(activation, sample_inputs(activation.format))


def condition_2_holds(fmt, at_0, at_1, k, eta_0, eta_1, eta_2):
    """`at_0` and `at_1` are σ and σ′ at δ₀ and δ₁."""
    if not all(map(isfinite, (*at_0, *at_1))):
        return False
    value_0, slope_0, value_1, slope_1 = map(Fraction, (*at_0, *at_1))
    two, emin, emax, m = Fraction(2), fmt.emin, fmt.emax, fmt.mantissa_bits
    return (
        value_0 != value_1
        and max(abs(value_0), abs(value_1), abs(value_0 - value_1)) <= two**emax
        and eta_0 >= 1
        and two**eta_0 * abs(slope_0) <= abs(slope_1) == two**k
        and -m <= k <= 0
        and -k <= eta_1 <= emax
        and k <= eta_2 <= m - emin
        and two ** (emin + eta_2) <= max(abs(value_0), abs(value_1)) <= two ** (emax - eta_1)
    )


def assert_witnesses_hold(activation, conditions):
    fmt, (pair, point) = activation.format, (condition.witness for condition in conditions)
    if pair is not None:
        at_0, at_1 = activation.at(pair.delta_0), activation.at(pair.delta_1)
        assert fmt.contains([pair.delta_0, pair.delta_1]).all()
        assert (*at_0, *at_1) == (pair.value_0, pair.slope_0, pair.value_1, pair.slope_1)
        assert condition_2_holds(fmt, at_0, at_1, pair.k, pair.eta_0, pair.eta_1, pair.eta_2)
    if point is not None:
        assert point.x / fmt.ulp(point.x) % 2 == 0
        assert point.slope == activation.at(point.x).slope
        assert abs(point.slope) >= 2.0**-fmt.mantissa_bits
        nearby = fmt.next_down(point.x), point.x, fmt.next_up(point.x)
        assert point.bound == max(abs(activation.at(x).value) for x in nearby) <= fmt.largest


@pytest.mark.parametrize("fmt", ["e5m2", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", [*THEOREM_ACTIVATIONS, "leaky_relu", "sin"])
def test_the_usual_activations_meet_both(name, fmt):
    activation, conditions = search(name, fmt)
    assert [condition.outcome for condition in conditions] == ["met", "met"]
    assert_witnesses_hold(activation, conditions)


@pytest.mark.parametrize(
    ("name", "fmt", "outcomes"),
    [
        ("leaky_relu(x, 0.5)", "e4m3", ["met", "met"]),
        ("leaky_relu(x, 0.5625)", "e4m3", ["not-met", "met"]),  # the slopes are too alike
        ("2*relu(x)", "e4m3", ["not-met", "met"]),  # too steep
        ("relu(x)/8", "e4m3", ["met", "met"]),
        ("relu(x)/16", "e4m3", ["not-met", "not-met"]),  # too gentle
        ("relu(x) + 160", "e4m3", ["not-met", "met"]),  # above 2^emax
        ("linear", "float32", ["not-found", "met"]),  # a sample rules nothing out
        ("relu(x - 100)", "float32", ["met", "met"]),
        ("max(x - 0.3, 0)^2/2 + 0.7*x", "float32", ["not-found", "met"]),
        ("(x + 0.01)^2/2", "float32", ["met", "met"]),  # no plain number has a slope of 2^k
    ],
)
def test_each_clause_decides(name, fmt, outcomes):
    activation, conditions = search(name, fmt)
    assert [condition.outcome for condition in conditions] == outcomes
    assert_witnesses_hold(activation, conditions)


class Tabulated:
    """Any σ and σ′ on the floats of `TINY`."""

    format = TINY

    def __init__(self, numbers):
        self.numbers = numbers

    def entries(self, x):
        numbers = self.numbers[:, TINY.ordinals(x) + TINY.largest_ordinal]
        return Entries(numbers, np.where(np.isnan(numbers), Status.UNKNOWN, Status.UNKNOWN - 1))


def test_no_pair_is_missed(monkeypatch):
    """Drawn tables of a few values, at the edges of the clauses, against every pair and η."""
    monkeypatch.setattr(paper_conditions, "_PLAINEST_KEPT", 0)
    rng, x, outcomes = np.random.default_rng(0), TINY.values(), []
    sizes = [0, 0.0625, 0.125, 0.25, 2, 4, 5, 8, 10]
    for _ in range(150):
        values = rng.choice(sizes, 4) * rng.choice([-1, 1], 4)
        slopes = rng.choice([0, 0.125, 0.25, -0.5, 0.75, 1, 2], 4)
        points = list(zip(values.tolist(), slopes.tolist(), strict=True))
        expected = any(
            condition_2_holds(TINY, at_0, at_1, k, 1, eta_1, eta_2)
            for at_0, at_1, k in product(points, points, range(-3, 2))
            if abs(at_1[1]) == 2.0**k
            for eta_1, eta_2 in product(range(4), range(-2, 5))
        )
        activation = Tabulated(np.resize(points, (len(x), 2)).T)
        outcomes.append(search_paper_conditions(activation, x)[0].outcome)
        assert outcomes[-1] == ("met" if expected else "not-met"), points
    assert min(outcomes.count("met"), outcomes.count("not-met")) >= 30


def test_a_slope_at_odd_floats_alone_or_beside_infinity_does_not_serve():
    x = TINY.values()
    is_odd = TINY.ordinals(x) % 2 == 1
    for numbers in ([x, 1.0 * is_odd], [np.where(is_odd, np.inf, x), np.ones_like(x)]):
        assert search_paper_conditions(Tabulated(np.array(numbers)), x)[1].outcome == "not-met"


def test_an_entry_that_cannot_be_rounded_leaves_it_open():
    x = TINY.values()
    activation = Tabulated(np.array([x, np.where(x == 6, np.nan, 0)]))
    assert {found.outcome for found in search_paper_conditions(activation, x)} == {"not-found"}
