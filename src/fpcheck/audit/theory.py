"""Whether the theorems apply to an activation: the three conditions, and then Theorem 3.1."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fpcheck.audit import inputs
from fpcheck.harness.assertions import bystanders, require_table
from fpcheck.harness.claims import Refuted
from fpcheck.harness.results import Result
from fpcheck.props import test_conditions as conditions
from fpcheck.reference import (
    DeclaredEngine,
    Network,
    NotCovered,
    RoundedActivation,
    build_network,
    evaluate,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions import first_units
from fpcheck.reference.constructions.builders import full_depth
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.random_tables import random_problem, random_targets
from fpcheck.support.numerals import shortest

_WHOLE_LINE_BITS = 10
_DRAWN = 24
_MOST_UNCOMPILED = 10_000  # units

Evidence = Callable[[], tuple[str, dict[str, float]]]


def _decide(
    name: str, activation: RoundedActivation, whole: bool, run: Callable[[], int], why: Evidence
) -> Result:
    started = time.perf_counter()
    result = Result(name, activation.format.name, "unknown", 1, 0.0, False, activation.name)
    try:
        compared, (note, letters) = run(), why()
        witness = {letter: float(value).hex() for letter, value in letters.items()} or None
        result = replace(result, verdict="exhausted" if whole else "sampled", passed=True)
        result = replace(result, inputs=compared, note=note, witness=witness)
    except Refuted as refutation:
        result = replace(
            result, verdict="refuted", witness=refutation.witness, note=str(refutation)
        )
    except NotCovered as refusal:
        result = replace(result, note=refusal.reason)
    return replace(result, seconds=time.perf_counter() - started)


def _conditions(activation: RoundedActivation, samples: Floats) -> Iterator[Result]:
    fmt, bound, most = activation.format, input_bound(activation), upstream_bound(activation)
    whole, tiny = inputs.is_exhaustible(fmt), fmt.bits <= _WHOLE_LINE_BITS
    samples = samples if whole else samples[:: 1 + len(samples) // 512]
    x = np.union1d(samples[np.abs(samples) <= bound], [-bound, 0.0, bound])
    drawn = np.abs(random_targets(fmt, (_DRAWN,), most, 0))
    h = fmt.values(fmt.smallest, most) if tiny else np.union1d(drawn, [fmt.smallest, most])

    def unit(find: Callable[..., Floats], at: float, words: str) -> Evidence:
        def why() -> tuple[str, dict[str, float]]:
            w, b = (find(activation, bound, np.array([at]))[:, 0] + 0.0).tolist()
            text = f"σ({shortest(fmt, w)}⊗x ⊕ {shortest(fmt, b)}) {words}"
            return text, {"x": at, "w": w, "b": b}

        return why

    def shape() -> tuple[str, dict[str, float]]:
        points, side = operating_points(activation), orientation(activation).inner
        dead, relay = side * points.dead, side * points.relay + 0.0
        text = f"σ′ is 0 from {shortest(fmt, dead)} on; units at {relay:g} take any gradient to 1"
        return text, {"dead": dead, "relay": relay}

    separation, gain, delivery = (
        conditions.test_separation,
        conditions.test_gain,
        conditions.test_delivery,
    )
    hardest = unit(first_units.separating_units, 0.0, "tells 0 from ω")
    yield _decide(
        "condition-separation", activation, whole, lambda: separation(activation, x[:-1]), hardest
    )
    yield _decide(
        "condition-gain",
        activation,
        tiny,
        lambda: gain(activation, samples, h[h > 0].tolist()),
        shape,
    )
    furthest = unit(first_units.delivering_units, bound, "has a slope at Mσ")
    yield _decide(
        "condition-delivery", activation, whole, lambda: delivery(activation, x), furthest
    )


def _uncompiled(network: Network, x: Floats, upstream: Floats) -> tuple[Floats, Floats]:
    return DeclaredEngine().forward(network, x), DeclaredEngine().backward(network, x, upstream)


def _theorem(activation: RoundedActivation, refuted: list[Result]) -> Result:
    fmt, bound = activation.format, input_bound(activation)
    whole = fmt.bits <= _WHOLE_LINE_BITS
    if refuted:
        return replace(refuted[0], statement="theorem-3.1", seconds=0.0)
    if whole:
        x = fmt.values(-bound, bound)
    else:
        ends = [0.0, fmt.smallest, -fmt.smallest, bound, -bound, fmt.next_down(bound)]
        x = np.union1d(random_targets(fmt, (_DRAWN,), bound, 1) + 0.0, ends)

    def run() -> int:
        problem = random_problem(activation, x[:, None], 0)
        network, others = build_network(problem), bystanders(problem)
        columns = (problem.h, problem.largest_upstream), (problem.f, 0), (problem.g[:, 0], 0)
        h, f, g = (np.append(column, np.full(len(others), rest)) for column, rest in columns)
        # A few points are done in plain NumPy before the compiled engine would have loaded.
        passes = _uncompiled if network.units < _MOST_UNCOMPILED else evaluate
        try:
            return require_table(network, np.vstack([problem.x, others]), h, f, g[:, None], passes)
        except Refuted as failure:  # of our network, and not of the theorem
            raise NotCovered(f"the network built for it has a {failure}") from None

    def why() -> tuple[str, dict[str, float]]:
        depth = full_depth(random_problem(activation, x[:, None], 0))
        where = "every x" if whole else f"{len(x)} points"
        return f"built at depth {depth} for full-range targets on {where}, and exact", {}

    return _decide("theorem-3.1", activation, whole, run, why)


def check_theory(activation: RoundedActivation, samples: Floats) -> list[Result]:
    """The results of the three conditions and of the theorem, in that order."""
    results = list(_conditions(activation, samples))
    return [*results, _theorem(activation, [it for it in results if it.verdict == "refuted"])]
