"""Theorem 3.1 for every table, by the proof in props/every_table/."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fpcheck.harness import failures
from fpcheck.harness.checks import Cell, check
from fpcheck.harness.jobs import JobKind
from fpcheck.harness.ranges import activation_cell
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import Heading
from fpcheck.harness.scope import Scope
from fpcheck.props.catalogue import built_in_claim
from fpcheck.props.every_table.proof import STATEMENT, prove_tables
from fpcheck.props.every_table.recording import DEPTH
from fpcheck.props.every_table.tables import default_activations, every_table, is_within_reach
from fpcheck.reference import RoundedActivation, get_activation

_SECONDS_BY_BITS = {7: 10, 8: 50, 16: 300}


def provable_settings(scope: Scope) -> Iterator[Cell]:
    """A night has e4m3, e5m2 and float16. Another run has ReLU in e4m2, from an effort of 1."""
    is_night = math.isinf(scope.effort)
    if scope.effort < 1:
        return
    for fmt in scope.formats_or(["e4m3", "e5m2", "float16"] if is_night else ["e4m2"]):
        if not is_night and fmt.bits > 7:
            continue
        for name in scope.activations or (default_activations(fmt) if is_night else ["relu"]):
            activation = get_activation(name, fmt)
            if is_within_reach(activation):
                cell = activation_cell(fmt.name, name, activation)
                yield replace(cell, seconds=_SECONDS_BY_BITS[fmt.bits], statement=STATEMENT)


@check(over=provable_settings, kind=JobKind.ONCE)
def test_theorem_3_1_for_every_table(runner: Runner, activation: RoundedActivation) -> None:
    """Some network has any given values and, with one upstream gradient for each input, any given
    gradients."""
    seconds = runner.scope.solver_seconds
    result, problem = prove_tables(every_table(activation), seconds=seconds, piece=runner.piece)
    if problem is None:
        runner.expect(result)
        return
    heading = Heading(result.statement, result.format, result.activation)
    case = {"problem": problem, "depth": DEPTH}
    runner.expect(result, failures.with_case(built_in_claim(STATEMENT), case, heading))
