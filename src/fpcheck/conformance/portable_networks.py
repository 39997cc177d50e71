"""Portable networks as trials. An engine must give their tables exactly, in whatever order it sums.

That is proved for an engine whose σ has the anchors. Unless the declaration says that σ is
correctly rounded, the engine's own σ is first tried alone, on what the network will give it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fpcheck.conformance.checks import Failure, NoAnswer, Tally, check, judge_against
from fpcheck.conformance.expectations import Expectation
from fpcheck.conformance.running import EngineInFormat, Outcome, conclude
from fpcheck.conformance.scope import EngineScope
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.results import Result
from fpcheck.reference import (
    Arithmetic,
    DeclaredEngine,
    Format,
    Network,
    NotCovered,
    Problem,
    RoundedActivation,
    WrongNetwork,
    build_network,
    prove_portable,
)
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.portable.anchors import read_anchors
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem
from fpcheck.reference.portability.assumptions import assumptions_on
from fpcheck.reference.portability.declarations import beyond_proof
from fpcheck.reference.portability.sums import maybe_flushed

NAME = "portable"
_NO_SUM_AT_FAULT = (
    "a portable network is wrong, though each layer's sums are right alone; look at how values "
    "pass between layers, and at σ and σ′ in a layer of several units"
)
_ROWS = 4  # of a table, at most
_MOST_INPUTS = 3
_BATCHES = (4, 5, 17, 33)
_SPAN = 16.0  # of the numbers in a table of ordinary sizes
_IDENTITY = np.ones((1, 1)), np.zeros(1)  # a layer's weights and bias


def activations_for(offered: EngineScope, fmt: Format) -> list[RoundedActivation]:
    """Those that have portable networks. There are none if the declaration is beyond the proof."""
    activations = list(filter(_has_anchors, offered.all_activations(fmt)))
    if activations and beyond_proof(offered.arithmetic(fmt), fmt) is None:
        return activations
    return []


def _has_anchors(activation: RoundedActivation) -> bool:
    try:
        read_anchors(activation)
        assumptions_on(activation)
    except NotCovered:
        return False
    return True


class PortableRun:
    """The trials of one format. It keeps what was left out, and why."""

    def __init__(self, tested: EngineInFormat) -> None:
        self.needs_the_proof = False  # whether the declaration alone would allow the failure
        self._tested = tested
        self._tried: set[RoundedActivation] = set()
        self._lacks: dict[str, str] = {}  # by activation, the first anchor that was missing

    @property
    def not_run(self) -> str | None:
        reasons = [f"networks of {name} where {lack}" for name, lack in self._lacks.items()]
        return "; ".join(reasons) or None

    def outcome(self, activations: Activations, seed: int, effort: float) -> Outcome:
        """Up to the first failure, which is not yet shrunk."""
        outcome = conclude(self._tested.format, NAME, self._verdicts(activations, seed, effort))
        if outcome.failure and outcome.failure.kind == "wrong":
            return self._traced(outcome.result, outcome.failure)
        if not outcome.result.passed:
            return outcome
        names = [activation.name for activation in activations if activation in self._tried]
        return Outcome(replace(outcome.result, note=f"exactly, with {', '.join(names)}"))

    def _verdicts(
        self, activations: Activations, seed: int, effort: float
    ) -> Iterator[Tally | Failure]:
        rng = np.random.default_rng(seed)
        for problem in _problems(activations, rng, effort):
            rows = np.arange(rng.choice(_BATCHES)) % len(problem)
            network = _proved_network(problem)
            trial = Trial(network=network, x=problem.x[rows], upstream=problem.h[rows, None])
            if lack := self._missing_anchor(trial):
                self._lacks.setdefault(problem.activation.name, lack)
                continue
            self._tried.add(problem.activation)
            yield self._verdict(trial, f=problem.f[rows, None], g=problem.g[rows])

    def _verdict(self, trial: Trial, f: Floats, g: Floats) -> Tally | Failure:
        engine, tally = self._tested.engine, Tally()
        for direction in engine.directions:
            wanted = f if direction == "forward" else g
            table = Expectation(bounds=Bounds.exactly(wanted), is_bits=np.zeros(wanted.shape, bool))
            answer = engine.run(trial, direction)
            if isinstance(answer, NoAnswer):
                return Failure(trial=trial, direction=direction, no_answer=answer)
            verdict = judge_against(table, trial.network.format, trial, direction, answer)
            if isinstance(verdict, Failure):
                return verdict
            tally = tally.plus(verdict)
        return tally

    def _traced(self, result: Result, failure: Failure) -> Outcome:
        """The failure as one that the declaration alone shows, which can be shrunk and replayed."""
        engine, arithmetic = self._tested.engine, self._tested.arithmetic
        suspects = list(_single_layers(failure.trial))
        if _is_declared_exact(arithmetic, failure.trial.network.activation):
            suspects.append(failure.trial)
        for suspect in suspects:
            verdict = check(engine, arithmetic, suspect)
            if isinstance(verdict, Failure):
                return Outcome(result=replace(result, witness=verdict.witness), failure=verdict)
        self.needs_the_proof = True
        return Outcome(result=replace(result, note=_NO_SUM_AT_FAULT), failure=failure)

    def _missing_anchor(self, trial: Trial) -> str | None:
        activation, engine = trial.network.activation, self._tested.engine
        if _is_declared_exact(self._tested.arithmetic, activation):
            return None
        x = _pre_activations_to_try(trial)
        alone = Trial.of(activation, [_IDENTITY, _IDENTITY], x=x, upstream=np.ones_like(x))
        for direction in engine.directions:
            got = engine.run(alone, direction)
            if isinstance(got, NoAnswer):
                return f"the engine {got.message}"
            wrong = np.flatnonzero(~_assumed_of(activation, x, direction).allows(got))
            if len(wrong):
                symbol = "σ" if direction == "forward" else "σ′"
                at, found = x[wrong[0], 0], got[wrong[0], 0]
                return f"the engine lacks an anchor: {symbol}({at}) is {found}"
        return None


def _problems(
    activations: Activations, rng: np.random.Generator, effort: float
) -> Iterator[Problem]:
    """At full effort each activation gets a table of ordinary sizes, and one of the whole range."""
    count = max(1, round(2 * len(activations) * effort))
    first = int(rng.integers(len(activations)))
    for number in range(count):
        turn, place = divmod(number, len(activations))
        yield random_portable_problem(
            activations[(first + place) % len(activations)],
            rows=_ROWS,
            inputs=int(rng.integers(1, _MOST_INPUTS, endpoint=True)),
            seed=int(rng.integers(2**32)),
            span=None if turn % 2 else _SPAN,
        )


def _proved_network(problem: Problem) -> Network:
    """Without the proof, a fault of the builder would be put down to the engine."""
    network = build_network(problem, portable=True)
    for row, obstacle in prove_portable(network, problem).unproved.items():
        raise WrongNetwork(f"row {row} of {problem!r} is not proved: {obstacle}")
    return network


def _is_declared_exact(arithmetic: Arithmetic, activation: RoundedActivation) -> bool:
    """A declaration that names some activations says nothing of the others."""
    ulps = arithmetic.activation_ulps
    if isinstance(ulps, Mapping) and ulps:
        return ulps.get(activation.name) == 0
    return not ulps


def _pre_activations_to_try(trial: Trial) -> Floats:
    """A column of those that the trial has in one order of summation, and of their neighbours."""
    fmt = trial.network.format
    pre_activations, _ = DeclaredEngine().hidden(trial.network, trial.x[:_ROWS])
    met = np.unique(np.concatenate([pre.ravel() for pre in pre_activations]))
    near = fmt.from_ordinals(fmt.ordinals(met)[:, None] + [-1, 0, 1]).ravel()
    return near[np.abs(near) <= assumptions_on(trial.network.activation).most_input, None]


def _assumed_of(activation: RoundedActivation, x: Floats, direction: Direction) -> Bounds:
    """What the proof assumes of σ(x), or of σ′(x)."""
    assumptions, fmt = assumptions_on(activation), activation.format
    pre = maybe_flushed(fmt, Bounds(x, x))
    if direction == "forward":
        return assumptions.values(pre)
    slopes = assumptions.slopes(pre)
    return Bounds(*(np.nan_to_num(slopes, nan=end) for end in (-fmt.largest, fmt.largest)))


def _single_layers(trial: Trial) -> Iterator[Trial]:
    """Each layer alone, with the values and the gradient that it has in one order of summation."""
    network, reference = trial.network, DeclaredEngine()
    fmt, activation = network.format, network.activation
    pre_activations, layer_inputs = reference.hidden(network, trial.x)
    gradient = trial.upstream
    for layer, x in zip(network.layers[::-1], layer_inputs[::-1], strict=True):
        yield Trial(network=Network(activation, [layer]), x=x, upstream=gradient)
        if pre_activations:
            arriving = reference.sums(fmt, "backward", layer.transposed, gradient)
            gradient = fmt.round(arriving * activation.derivative(pre_activations.pop()))
