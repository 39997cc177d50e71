"""Whether the theorems apply to an activation: three conditions on it, and then Theorem 3.1.

The conditions are the properties of props/test_conditions.py, run here on fixed inputs. That module
brings in Hypothesis, so it is imported only where it is needed.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.inputs import is_exhaustible
from fpcheck.harness.assertions import bystanders, require_table
from fpcheck.harness.claims import Refuted
from fpcheck.harness.results import Result
from fpcheck.reference import (
    DeclaredEngine,
    Network,
    NotCovered,
    Problem,
    RoundedActivation,
    build_network,
    evaluate,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions import first_units
from fpcheck.reference.constructions.builders import full_depth, theorem_depth
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.latched.plans import plan_for
from fpcheck.reference.constructions.random_tables import random_problem, random_targets
from fpcheck.reference.constructions.ranges import is_theorem_format
from fpcheck.reference.constructions.selection import construction_for, is_latched
from fpcheck.support.numerals import shortest

THEORY_STATEMENTS = ("condition-separation", "condition-gain", "condition-delivery", "theorem-3.1")
_SEPARATION, _GAIN, _DELIVERY, _THEOREM = THEORY_STATEMENTS
_THEOREM_3_2 = "theorem-3.2"

_MOST_TINY_BITS = 10  # in a tiny format, every input and every upstream gradient is tried
_DRAWN_POINTS = 24  # in place of those, in a wider format
_MOST_SAMPLES = 512  # for the conditions, in a format that is too wide to try every input
_MOST_UNCOMPILED_UNITS = 10_000


class TheoryOutcome(NamedTuple):
    """If the theorem holds, `bounds` are the largest input and the largest upstream gradient."""

    results: list[Result]
    bounds: tuple[float, float] | None


class Coverage(NamedTuple):
    """What else there is to know of an activation for which Theorem 3.1 holds."""

    depth: int
    largest_value: float  # beside the largest upstream gradient
    largest_value_at_1: float  # beside upstream gradients up to 1, if they go that far
    why_not_theorem_3_2: str | None


class _Evidence(NamedTuple):
    """What a check has to show when it passes."""

    inputs: int
    is_exhaustive: bool
    note: str
    witness: dict[str, float]


def check_theory(activation: RoundedActivation, samples: Floats) -> TheoryOutcome:
    """A result for each of `THEORY_STATEMENTS`. `samples` are ascending inputs."""
    if not is_exhaustible(activation.format):
        samples = samples[:: 1 + len(samples) // _MOST_SAMPLES]
    conditions = [
        _decide(_SEPARATION, activation, partial(_check_separation, activation, samples)),
        _decide(_GAIN, activation, partial(_check_gain, activation, samples)),
        _decide(_DELIVERY, activation, partial(_check_delivery, activation, samples)),
    ]
    refuted = [result for result in conditions if result.verdict == "refuted"]
    if refuted:  # a condition is refuted only where that makes the theorem impossible
        theorem = replace(refuted[0], statement=_THEOREM, seconds=0.0)
    else:
        theorem = _decide(_THEOREM, activation, partial(_check_theorem, activation))

    bounds = None
    if theorem.passed:
        bounds = input_bound(activation), upstream_bound(activation)
    return TheoryOutcome(results=[*conditions, theorem], bounds=bounds)


def coverage_of(activation: RoundedActivation) -> Coverage:
    why_not_theorem_3_2 = None
    try:
        construction_for(activation).require_several_losses(activation)
    except NotCovered as refusal:
        why_not_theorem_3_2 = refusal.reason
    largest_upstream = upstream_bound(activation)
    return Coverage(
        depth=theorem_depth(activation),
        largest_value=value_limit(activation, largest_upstream),
        largest_value_at_1=value_limit(activation, min(largest_upstream, 1)),
        why_not_theorem_3_2=why_not_theorem_3_2,
    )


def theorems_not_built(activation: RoundedActivation, theorem_3_1: Result) -> list[str]:
    """Those that may be true of σ, in a format that the paper covers, and that fpcheck lacks."""
    if theorem_3_1.verdict == "refuted" or not is_theorem_format(activation.format):
        return []
    if not theorem_3_1.passed:
        return [_THEOREM, _THEOREM_3_2]
    if coverage_of(activation).why_not_theorem_3_2 is not None:
        return [_THEOREM_3_2]
    return []


def _decide(
    statement: str, activation: RoundedActivation, check: Callable[[], _Evidence]
) -> Result:
    """A check passes by returning. It raises `Refuted` or `NotCovered` if it does not."""
    started = time.perf_counter()
    result = Result(
        statement=statement,
        format=activation.format.name,
        verdict="unknown",
        cases=1,
        seconds=0.0,
        passed=False,
        activation=activation.name,
    )
    try:
        evidence = check()
    except Refuted as failure:
        result = replace(result, verdict="refuted", witness=failure.witness, note=str(failure))
    except NotCovered as refusal:
        result = replace(result, note=refusal.reason)
    else:
        witness = {name: float(number).hex() for name, number in evidence.witness.items()}
        result = replace(
            result,
            verdict="exhausted" if evidence.is_exhaustive else "sampled",
            passed=True,
            inputs=evidence.inputs,
            note=evidence.note,
            witness=witness or None,
        )
    return replace(result, seconds=time.perf_counter() - started)


def _is_tiny(activation: RoundedActivation) -> bool:
    return activation.format.bits <= _MOST_TINY_BITS


def _within_input_bound(activation: RoundedActivation, samples: Floats) -> Floats:
    bound = input_bound(activation)
    return np.union1d(samples[np.abs(samples) <= bound], [-bound, 0.0, bound])


def _example_unit(
    activation: RoundedActivation, find_units: Callable[..., Floats], x: float
) -> tuple[str, dict[str, float]]:
    """The first-layer unit that serves the input `x`, as text and as a witness."""
    units = find_units(activation, input_bound(activation), np.array([x]))
    weight, bias = (units[:, 0] + 0.0).tolist()
    fmt, sign = activation.format, "-" if bias < 0 else "+"
    text = f"σ({shortest(fmt, weight)}*x {sign} {shortest(fmt, abs(bias))})"
    return text, {"x": x, "w": weight, "b": bias}


def _check_separation(activation: RoundedActivation, samples: Floats) -> _Evidence:
    from fpcheck.props.test_conditions import test_separation

    x = _within_input_bound(activation, samples)[:-1]  # the last has no next float in range
    inputs = test_separation(activation, x)
    unit, witness = _example_unit(activation, first_units.separating_units, 0.0)
    return _Evidence(
        inputs=inputs,
        is_exhaustive=is_exhaustible(activation.format),
        note=f"{unit} tells 0 from the next float",
        witness=witness,
    )


def _check_gain(activation: RoundedActivation, samples: Floats) -> _Evidence:
    from fpcheck.props.test_conditions import test_gain

    inputs = test_gain(activation, samples, _upstream_sizes(activation).tolist())
    switch, witness = _gate(activation) if is_latched(activation) else _flat_tail(activation)
    return _Evidence(
        inputs=inputs,
        is_exhaustive=_is_tiny(activation),
        note=f"{switch}; units at {witness['relay']:g} take any gradient to 1",
        witness=witness,
    )


def _flat_tail(activation: RoundedActivation) -> tuple[str, dict[str, float]]:
    """How a flat tail switches a gradient off, as text and as a witness."""
    points = operating_points(activation)
    side = orientation(activation).inner  # -1 if the construction mirrors the activation
    dead, relay = side * points.dead, side * points.relay + 0.0
    return f"σ′ is 0 from {shortest(activation.format, dead)} on", {"dead": dead, "relay": relay}


def _gate(activation: RoundedActivation) -> tuple[str, dict[str, float]]:
    """The same for an activation with none, whose gate needs two different slopes."""
    plan = plan_for(activation)
    closed, opened = plan.gate.closed.pre, plan.gate.opened.pre
    witness = {"closed": closed, "opened": opened, "relay": plan.relay.pre}
    return f"σ′ differs at {closed:g} and {opened:g}", witness


def _upstream_sizes(activation: RoundedActivation) -> Floats:
    fmt, largest = activation.format, upstream_bound(activation)
    if _is_tiny(activation):
        sizes = fmt.values(fmt.smallest, largest)
    else:
        drawn = np.abs(random_targets(fmt, (_DRAWN_POINTS,), largest, seed=0))
        sizes = np.union1d(drawn, [fmt.smallest, largest])
    return np.asarray(sizes[sizes > 0])


def _check_delivery(activation: RoundedActivation, samples: Floats) -> _Evidence:
    from fpcheck.props.test_conditions import test_delivery

    inputs = test_delivery(activation, _within_input_bound(activation, samples))
    unit, witness = _example_unit(activation, first_units.delivering_units, input_bound(activation))
    return _Evidence(
        inputs=inputs,
        is_exhaustive=is_exhaustible(activation.format),
        note=f"{unit} has a slope at the largest input",
        witness=witness,
    )


def _check_theorem(activation: RoundedActivation) -> _Evidence:
    """Build a network for random targets from the whole range, and see that it is exact."""
    x = _table_inputs(activation)
    problem = random_problem(activation, x[:, None], seed=0)
    network = build_network(problem)
    try:
        inputs = _require_exact(network, problem)
    except Refuted as failure:  # of this network, and not of the theorem
        raise NotCovered(f"the network built for it has a {failure}") from None
    where = "every x" if _is_tiny(activation) else f"{len(x)} inputs"
    return _Evidence(
        inputs=inputs,
        is_exhaustive=_is_tiny(activation),
        note=f"{full_depth(problem)} layers fit random values and gradients exactly, at {where}",
        witness={},
    )


def _table_inputs(activation: RoundedActivation) -> Floats:
    fmt, bound = activation.format, input_bound(activation)
    if _is_tiny(activation):
        return fmt.values(-bound, bound)
    drawn = random_targets(fmt, (_DRAWN_POINTS,), bound, seed=1) + 0.0
    hardest = [0.0, fmt.smallest, -fmt.smallest, bound, -bound, fmt.next_down(bound)]
    return np.union1d(drawn, hardest)


def _require_exact(network: Network, problem: Problem) -> int:
    """It has the targets on the table's inputs, and the value and gradient 0 beside them."""
    others = bystanders(problem)
    zeros = np.zeros(len(others))
    x = np.vstack([problem.x, others])
    upstream = np.append(problem.h, np.full(len(others), problem.largest_upstream))
    values = np.append(problem.f, zeros)
    gradients = np.append(problem.g[:, 0], zeros)[:, None]
    # Plain NumPy is done with a small network before the compiled engine would have loaded.
    passes = _uncompiled_passes if network.units < _MOST_UNCOMPILED_UNITS else evaluate
    return require_table(network, x, upstream, values, gradients, passes)


def _uncompiled_passes(network: Network, x: Floats, upstream: Floats) -> tuple[Floats, Floats]:
    engine = DeclaredEngine()
    return engine.forward(network, x), engine.backward(network, x, upstream)
