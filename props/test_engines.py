"""That the engine which `--fpcheck-engine` names computes what it declares, or else our own.

Every value and gradient must have the declared bits, or lie within what the declaration allows.
`conformance.statements.CLAIMS` has a line for each statement.
"""

from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.conformance import suite
from fpcheck.conformance.portability import check_portability
from fpcheck.conformance.running import drawn_trials
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.checks import check
from fpcheck.harness.jobs import JobKind
from fpcheck.harness.runner import Runner
from fpcheck.reference import Format


@check(over=suite.saved_trials, kind=JobKind.REPLAY, of_engine=True)
def test_saved_case(runner: Runner, saved: suite.SavedTrials) -> None:
    suite.replay(runner, saved)


@check(over=suite.formats_left_out, kind=JobKind.ONCE, of_engine=True)
def test_format(runner: Runner, reason: str) -> None:
    """A usual format that the function or the declared unit does not take."""
    runner.leave_out(reason)


@check(over=suite.each_family, kind=JobKind.FUZZ, of_engine=True)
def test_family(runner: Runner, subject: tuple[Format, str]) -> None:
    fmt, family = subject
    tested = suite.engine_in(runner.scope, fmt)
    trials = drawn_trials(family, tested.activations, runner.seed_for(family, fmt), runner.effort)
    suite.require_conformance(runner, tested, family, trials)


@check(over=suite.formats_of_portable_networks, kind=JobKind.FUZZ, of_engine=True)
def test_portable(runner: Runner, fmt: Format) -> None:
    suite.require_portable_networks(runner, fmt)


@check(over=suite.each_plan, kind=JobKind.FUZZ, of_engine=True)
def test_large(runner: Runner, subject: tuple[Format, str]) -> None:
    fmt, plan = subject
    suite.require_large_products(runner, suite.engine_in(runner.scope, fmt), plan)


@check(over=suite.formats_of_a_function, kind=JobKind.FUZZ, of_engine=True)
def test_operands(runner: Runner, fmt: Format) -> None:
    suite.require_operand_forms(runner, fmt)


@st.composite
def trials_of(draw: st.DrawFn, activations: Activations) -> Trial:
    network = draw(strategies.networks(st.sampled_from(activations)))
    rows = draw(st.integers(1, 3))
    x = draw(strategies.batches(network.format, rows, network.inputs))
    upstream = draw(strategies.batches(network.format, rows, network.outputs))
    return Trial(network=network, x=x, upstream=upstream)


@check(over=suite.drawn_networks, kind=JobKind.FUZZ, of_engine=True)
def test_drawn(runner: Runner, fmt: Format) -> None:
    tested = suite.engine_in(runner.scope, fmt)
    trials = runner.examples(trials_of(tested.activations), 25, "drawn", fmt)
    suite.require_conformance(runner, tested, "drawn", trials)


@check(over=suite.formats_of_a_named_engine, kind=JobKind.ONCE, of_engine=True)
def test_survival(runner: Runner, fmt: Format) -> None:
    """Whether the theorem's networks keep their values and gradients on this engine."""
    tested = suite.engine_in(runner.scope, fmt)
    seed = runner.seed_for(tested.activations[0])
    results = check_portability(tested.engine, tested.activations, seed)
    for result in sorted(results, key=lambda result: not result.passed):
        runner.expect(result)
