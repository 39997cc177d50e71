"""Conformance of the engine that `--fpcheck-engine` names, or else of our own compiled one."""

from collections.abc import Iterable
from pathlib import Path

import pytest
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.props.documents import read_document
from fpcheck.props.engines.conformance import Rig, case_file, conform, drawn_trials, load_case
from fpcheck.props.engines.survival import survival
from fpcheck.props.engines.trials import Trial
from fpcheck.props.runner import Runner
from fpcheck.reference import FpcheckError


def _require(
    runner: Runner, rig: Rig, family: str, trials: Iterable[Trial], source: Path | None = None
) -> None:
    outcome = conform(rig.subject, rig.arithmetic, rig.activations[0].format, family, trials)
    result, failure = outcome
    if source and result.verdict == "unknown":  # it was saved for a crash alone
        runner.leave_out("a saved case that the engine answers, and whose numbers are left open")
    runner.record(result)
    if result.passed:
        return
    if failure:
        cause = result.note or ""
        file, content = case_file(rig.subject.name, failure, cause)
        if source:
            file, content = source.name, read_document(source)
        runner.detail({"find": {"bug": cause, "message": cause, "file": file, "case": content}})
    pytest.fail(outcome.report(), pytrace=False)


def test_saved_case(runner: Runner, rig: Rig, saved_case: Path) -> None:
    """A trial on which an earlier run failed."""
    try:
        trial = load_case(saved_case)
    except (FpcheckError, OSError) as error:
        raise pytest.fail.Exception(f"{error}; mend or delete it", pytrace=False) from None
    _require(runner, rig, "saved", [trial], saved_case)


def test_family(runner: Runner, rig: Rig, family: str) -> None:
    """Every value and gradient is the declared arithmetic's: by bits, or within its enclosure."""
    seed = runner.seed_for(family, rig.activations[0].format)
    _require(runner, rig, family, drawn_trials(family, rig.activations, seed, runner.effort))


def test_drawn(runner: Runner, rig: Rig) -> None:
    """The same, on the networks that Hypothesis draws."""

    @st.composite
    def trials(draw: st.DrawFn) -> Trial:
        network, rows = (
            draw(strategies.networks(st.sampled_from(rig.activations))),
            draw(st.integers(1, 3)),
        )
        x = draw(strategies.batches(network.format, rows, network.inputs))
        return Trial(network, x, draw(strategies.batches(network.format, rows, network.outputs)))

    _require(
        runner, rig, "drawn", runner.examples(trials(), 25, "drawn", rig.activations[0].format)
    )


def test_survival(runner: Runner, rig: Rig) -> None:
    """Reports which theorems our networks still realise on this engine."""
    results = list(survival(rig.subject, rig.activations, runner.seed_for(rig.activations[0])))
    for result in sorted(results, key=lambda it: not it.passed):
        runner.expect(result)
