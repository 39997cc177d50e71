"""Deciding a lemma with Z3, and believing nothing that the engine does not replay."""

import math
import os
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import z3

from fpcheck.harness.results import Result, Verdict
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

Encoding = BitVectors | FloatTheory
PickClause = Callable[[Clauses], Implication]  # the same clause of the terms and of the replay


class _Undecided(Exception):
    """The attempt ends as `unknown`, for the reason in the message."""


class _Outcome(NamedTuple):
    """`note` names a refuted clause or a variant that holds, or says why there is no verdict."""

    verdict: Verdict
    witness: Witness | None = None
    note: str | None = None


def _new_solver(encoding: Encoding) -> Any:
    """Z3's own choice for its float theory. Ours gains nothing from word-level preprocessing."""
    if isinstance(encoding, FloatTheory):
        return z3.Tactic("qffp").solver()
    return z3.Then("simplify", "bit-blast", "sat").solver()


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
        self.terms: dict[str, Any] = {}  # by variable
        finiteness = []
        for variable in lemma.variables:
            self.terms[variable], is_finite = encoding.variable(fmt, variable)
            finiteness.append(is_finite)
        self.inputs_are_finite = z3.And(finiteness)
        self.clauses = lemma.clauses(encoding, fmt, self.terms)

    def decide(self) -> _Outcome:
        """Refute a claim, or else show each premise satisfiable and refute each variant."""
        for name in self.clauses.claims:
            witness = self._refute_claim(name)
            if witness:
                note = None if name == SOLE_CLAIM else f"in its clause {name!r}"
                return _Outcome("refuted", witness=witness, note=note)
        for name in self.clauses.claims:
            if not self._meet_premise(name):
                raise _Undecided(f"{name}: no input meets the premise")
        for name in self.clauses.variants:
            if not self._refute_variant(name):
                return _Outcome("proved", note=f"its variant {name!r} must be refuted, but holds")
        return _Outcome("proved")

    def _refute_claim(self, name: str) -> Witness | None:
        return self._find_inputs(name, lambda clauses: clauses.claims[name], holds=False)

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
        premise, conclusion, steps = pick(self.clauses)
        conditions = [premise]
        if not holds:
            conditions += [z3.Not(conclusion), *steps]
            self._prove_steps(label, steps)
        model = self._solve(label, z3.And(self.inputs_are_finite, *conditions))
        if model is None:
            return None
        witness = {
            variable: self.encoding.read(model, self.format, term)
            for variable, term in self.terms.items()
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

    def _prove_steps(self, label: str, steps: Sequence[Truth]) -> None:
        for number, (previous, step) in enumerate(pairwise([True, *steps]), start=1):
            step_fails = z3.And(self.inputs_are_finite, previous, z3.Not(step))
            if self._solve(f"{label}-step-{number}", step_fails) is not None:
                raise _Undecided(f"{label}: step {number} of the proof is false")

    def _solve(self, label: str, formula: Truth) -> Any:
        """A model of the formula, or None if it has none."""
        solver = _new_solver(self.encoding)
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
            write_query(path, script, logic=self.encoding.logic, answer=str(answer))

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
    )
