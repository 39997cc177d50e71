"""Deciding a lemma with Z3, and believing nothing that the engine does not replay."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import z3

from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver import product_facts, sum_facts
from fpcheck.props.solver.abstraction import Abstraction
from fpcheck.props.solver.bitvectors import BitVectors
from fpcheck.props.solver.floattheory import FloatTheory
from fpcheck.props.solver.numbers import Truth
from fpcheck.props.solver.smtlib import query_file_name, write_query
from fpcheck.props.solver.statements import SOLE_CLAIM, Clauses, Implication, Lemma, Witness
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.support import interrupts

DEFAULT_SECONDS = 600.0
_LONGEST_TIMEOUT = 4e6  # seconds; Z3 counts milliseconds in 32 bits
_EARLY_TIMEOUT = 0.05  # seconds by which Z3's timer may ring before the deadline

FREE_PRODUCTS = (
    "Exact products of significands were left free, but for their bounds and their order, which "
    "were proved in integer arithmetic."
)
FREE_SUMS = (
    "Exact sums were left free, but for their size, their order and their last set bit, which "
    "were proved in real arithmetic."
)

Encoding = BitVectors | FloatTheory
PickClause = Callable[[Clauses], Implication]  # the same clause of the terms and of the replay


class _Undecided(Exception):
    """The attempt ends as `unknown`, for the reason in the message."""


class _Outcome(NamedTuple):
    """`note` names a refuted clause or a variant that holds, or says why there is no verdict."""

    verdict: Verdict
    witness: Witness | None = None
    note: str | None = None


class _Statement(NamedTuple):
    """A lemma in the terms of one encoding."""

    terms: dict[str, Any]  # by variable
    inputs_are_finite: Truth
    clauses: Clauses

    def failing_steps(self, label: str, steps: Sequence[Truth]) -> Iterator[tuple[str, Truth]]:
        """For each step, a label and the formula of the inputs on which only it is false."""
        for number, (previous, step) in enumerate(pairwise([True, *steps]), start=1):
            yield f"{label}-step-{number}", z3.And(self.inputs_are_finite, previous, z3.Not(step))

    def failing(self, clause: Implication) -> Truth:
        """The inputs that break the clause, if its steps are true."""
        premise, conclusion, steps = clause
        return z3.And(self.inputs_are_finite, premise, z3.Not(conclusion), *steps)


def _state(lemma: Lemma, fmt: Format, encoding: Encoding) -> _Statement:
    terms = {}
    finiteness = []
    for variable in lemma.variables:
        terms[variable], is_finite = encoding.variable(fmt, variable)
        finiteness.append(is_finite)
    clauses = lemma.clauses(encoding, fmt, terms)
    return _Statement(terms=terms, inputs_are_finite=z3.And(finiteness), clauses=clauses)


def _new_solver(logic: str) -> Any:
    """Z3's own choice for its float theory. Ours gains nothing from word-level preprocessing."""
    if logic == BitVectors.logic:
        solver = z3.Then("simplify", "bit-blast", "sat").solver()
        # Most queries end in a few thousand conflicts, before simplifying clauses would pay.
        solver.set(phase="basic_caching", **{"simplify.delay": 5000})
        return solver
    if logic == FloatTheory.logic:
        return z3.Tactic("qffp").solver()
    return z3.SimpleSolver()


def _timeout_in_milliseconds(seconds: float) -> int:
    return math.ceil(1000 * min(max(seconds, 0.001), _LONGEST_TIMEOUT))


class _Attempt:
    """The queries about one lemma in one format, under one time limit.

    A query's `label` names it in messages, and in the name of its file in `smt2_folder`.
    """

    def __init__(
        self,
        lemma: Lemma,
        fmt: Format,
        encoding: Encoding,
        seconds: float,
        smt2_folder: Path | None,
    ) -> None:
        self.lemma = lemma
        self.format = fmt
        self.encoding = encoding
        self.smt2_folder = smt2_folder
        self.deadline = time.perf_counter() + seconds
        self.queries = 0
        self.assumed: list[str] = []
        self.statement = _state(lemma, fmt, encoding)
        self._unsatisfiable: dict[int, Truth] = {}  # by id
        self._inputs_with_free_results: dict[str, Witness] = {}  # by claim, of a model

    def decide(self) -> _Outcome:
        """Refute a claim, or else show each premise satisfiable and refute each variant."""
        for name in self.statement.clauses.claims:
            witness = self._refute_claim(name)
            if witness:
                note = None if name == SOLE_CLAIM else f"in its clause {name!r}"
                return _Outcome("refuted", witness=witness, note=note)
        for name in self.statement.clauses.claims:
            if not self._meet_premise(name):
                raise _Undecided(f"{name}: no input meets the premise")
        for name in self.statement.clauses.variants:
            if not self._refute_variant(name):
                return _Outcome("proved", note=f"its variant {name!r} must be refuted, but holds")
        return _Outcome("proved")

    @cached_property
    def _abstracted(self) -> tuple[Abstraction, _Statement]:
        abstraction = Abstraction(frees_sums=self.lemma.free == "sums-and-products")
        return abstraction, _state(self.lemma, self.format, abstraction)

    def _holds_with_free_results(self, name: str) -> bool:
        """False says nothing of the claim: the free words may take values that no circuit gives."""
        if self.lemma.free is None or isinstance(self.encoding, FloatTheory):
            return False
        abstraction, statement = self._abstracted
        claim = statement.clauses.claims[name]
        failures = {
            **dict(statement.failing_steps(f"{name}-free", claim.steps)),
            f"{name}-free": statement.failing(claim),
        }
        queries = {label: abstraction.loosened(formula) for label, formula in failures.items()}
        products = any(query.products for query in queries.values())
        sums = any(query.sums for query in queries.values())
        if not (products or sums):
            return False
        for label, query in queries.items():
            model = self._model_of(label, query.formula)
            if model is not None:
                self._inputs_with_free_results[name] = {
                    variable: abstraction.read(model, self.format, term)
                    for variable, term in statement.terms.items()
                }
                return False
        if products:
            self._prove_facts(FREE_PRODUCTS, product_facts.counterexamples, logic="QF_NIA")
        if sums:
            self._prove_facts(FREE_SUMS, sum_facts.counterexamples, logic="QF_LRA")
        return True

    def _prove_facts(
        self, sentence: str, counterexamples: Callable[[], dict[str, Truth]], logic: str
    ) -> None:
        if sentence in self.assumed:
            return
        for fact, fails in counterexamples().items():
            if self._solve(f"fact-{fact}", fails, logic) is not None:
                raise _Undecided(f"the fact {fact}, on which the proof rests, is false")
        self.assumed.append(sentence)

    def _refute_claim(self, name: str) -> Witness | None:
        def claim(clauses: Clauses) -> Implication:
            return clauses.claims[name]

        if self._holds_with_free_results(name):
            return None
        # A model with free words shows nothing, unless the engine finds it to be a witness.
        inputs = self._inputs_with_free_results.get(name)
        if inputs and self._engine_agrees(inputs, claim, holds=False):
            return inputs
        return self._find_inputs(name, claim, holds=False)

    def _meet_premise(self, name: str) -> Witness | None:
        label = f"{name}-premise"
        return self._find_inputs(label, lambda clauses: clauses.claims[name], holds=True)

    def _refute_variant(self, name: str) -> Witness | None:
        label = f"variant-{name}"
        return self._find_inputs(label, lambda clauses: clauses.variants[name], holds=False)

    def _find_inputs(self, label: str, pick: PickClause, *, holds: bool) -> Witness | None:
        """Inputs that meet the clause's premise, and on which its conclusion `holds` or does not.

        Inputs on which it holds are asked for only once it is proved, so the premise is enough.
        """
        clause = pick(self.statement.clauses)
        if holds:
            model = self._solve(label, z3.And(self.statement.inputs_are_finite, clause.premise))
        else:
            model = self._break_clause(label, clause)
        if model is None:
            return None
        witness = {
            variable: self.encoding.read(model, self.format, term)
            for variable, term in self.statement.terms.items()
        }
        if not self._engine_agrees(witness, pick, holds=holds):
            raise _Undecided(f"{label}: the engine does not replay the solver's model {witness}")
        return witness

    def _engine_agrees(self, witness: Witness, pick: PickClause, *, holds: bool) -> bool:
        values = witness.values()
        if not all(math.isfinite(value) and self.format.contains(value) for value in values):
            return False
        replayed = pick(self.lemma.on_numbers(self.format, witness))
        return bool(replayed.premise) and bool(replayed.conclusion) == holds

    def _break_clause(self, label: str, clause: Implication) -> Any:
        """A model that breaks it. After a false step it can be refuted, but not proved."""
        for number, query in enumerate(self.statement.failing_steps(label, clause.steps), start=1):
            if self._model_of(*query) is not None:
                model = self._solve(label, self.statement.failing(clause._replace(steps=())))
                if model is None:
                    raise _Undecided(f"{label}: step {number} of the proof is false")
                return model
        return self._solve(label, self.statement.failing(clause))

    def _model_of(self, label: str, formula: Truth) -> Any:
        """`_solve`, for steps. Claims may share those, which are then proved once."""
        if formula.get_id() in self._unsatisfiable:
            return None
        model = self._solve(label, formula)
        if model is None:
            self._unsatisfiable[formula.get_id()] = formula
        return model

    def _solve(self, label: str, formula: Truth, logic: str | None = None) -> Any:
        """A model of the formula, or None if it has none."""
        logic = logic or self.encoding.logic
        solver = _new_solver(logic)
        solver.add(formula)
        script = solver.to_smt2() if self.smt2_folder else ""
        seconds_left = self.deadline - time.perf_counter()
        solver.set(timeout=_timeout_in_milliseconds(seconds_left))
        # Z3 would take SIGINT for itself, and lose it if the query were decided all the same.
        solver.set(ctrl_c=False)
        with interrupts.cancelled_by(solver.interrupt):
            answer = solver.check() if seconds_left > 0 else z3.unknown
        self.queries += 1
        if self.smt2_folder:
            path = self.smt2_folder / query_file_name(self.lemma, self.format, label)
            write_query(path, script, logic=logic, answer=str(answer))

        if answer == z3.sat:
            return solver.model()
        if answer == z3.unsat:
            return None
        if time.perf_counter() >= self.deadline - _EARLY_TIMEOUT:
            raise _Undecided(f"{label}: the time limit ran out")
        raise _Undecided(f"{label}: the solver gave up ({solver.reason_unknown()})")


def prove(
    lemma: Lemma,
    fmt: str | Format,
    *,
    seconds: float = DEFAULT_SECONDS,
    smt2: str | os.PathLike[str] | None = None,
    float_theory: bool = False,
) -> Result:
    """Prove or refute a lemma for every finite input of a format.

    A proof also shows each premise satisfiable and refutes each variant. `seconds` is the solver's
    own limit over all those queries. Each is written to the folder `smt2`, if one is given.
    `float_theory` puts Z3's own floats in place of the bit-vector encoding, for a second opinion.
    """
    started = time.perf_counter()
    fmt = get_format(fmt)
    lemma.require_stated(fmt)
    smt2_folder = None if smt2 is None else Path(smt2)
    if smt2_folder:
        smt2_folder.mkdir(parents=True, exist_ok=True)
    with interrupts.heeded():
        encoding = FloatTheory() if float_theory else BitVectors()
        attempt = _Attempt(lemma, fmt, encoding, seconds, smt2_folder)
        try:
            outcome = attempt.decide()
        except _Undecided as reason:
            outcome = _Outcome("unknown", note=str(reason))
    return lemma.result(
        fmt,
        verdict=outcome.verdict,
        witness=outcome.witness,
        note=outcome.note,
        cases=attempt.queries,
        seconds=time.perf_counter() - started,
        assumed="\n".join(attempt.assumed) or None,
    )
