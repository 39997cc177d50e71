"""Deciding a lemma with Z3, and believing nothing that the engine does not replay."""

import math
import os
import re
import signal
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import z3

from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver.bitvectors import BitVectors
from fpcheck.props.solver.floattheory import FloatTheory
from fpcheck.props.solver.numbers import Truth
from fpcheck.props.solver.statements import Lemma
from fpcheck.reference import Format, get_format
from fpcheck.reference.files import write_atomically
from fpcheck.support import interrupts

DEFAULT_SECONDS = 600.0

Encoding = BitVectors | FloatTheory
Witness = dict[str, float]


class Undecided(Exception):
    """The attempt ends as `unknown`, for the reason in the message."""


def new_solver(encoding: Encoding) -> Any:
    """Z3's own choice for its float theory. Ours gains nothing from word-level preprocessing."""
    if isinstance(encoding, FloatTheory):
        return z3.Tactic("qffp").solver()
    return z3.Then("simplify", "bit-blast", "sat").solver()


class Session:
    """The queries about one lemma in one format, under one time limit."""

    def __init__(
        self, lemma: Lemma, fmt: Format, encoding: Encoding, seconds: float, export: Path | None
    ) -> None:
        self.lemma, self.format, self.encoding, self.export = lemma, fmt, encoding, export
        self.deadline, self.queries = time.perf_counter() + seconds, 0
        declared = {letter: encoding.variable(fmt, letter) for letter in lemma.letters}
        self.variables: dict[str, Any] = {letter: it[0] for letter, it in declared.items()}
        self.domain = z3.And([condition for _, condition in declared.values()])
        self.clauses = lemma.clauses(encoding, fmt, self.variables)

    def check(self, label: str, formula: Truth) -> Any:
        """A model of the formula, or None if it has none."""
        solver = new_solver(self.encoding)
        solver.add(formula)
        script = solver.to_smt2() if self.export else ""
        left = self.deadline - time.perf_counter()
        solver.set(timeout=math.ceil(1000 * min(max(left, 0.001), 4e6)))
        # Z3 would take SIGINT for itself, and lose it if the query were decided all the same.
        solver.set(ctrl_c=signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        with interrupts.cancelled_by(solver.interrupt):
            answer = solver.check() if left > 0 else z3.unknown
        self.queries += 1
        if self.export:
            self._write(self.export, label, script, str(answer))
        if answer == z3.unknown:
            if time.perf_counter() >= self.deadline - 0.05:
                raise Undecided(f"{label}: the time limit ran out")
            if solver.reason_unknown() in ("canceled", "interrupted", "interrupted from keyboard"):
                raise KeyboardInterrupt
            raise Undecided(f"{label}: the solver gave up ({solver.reason_unknown()})")
        return solver.model() if answer == z3.sat else None

    def _write(self, folder: Path, label: str, script: str, status: str) -> None:
        parts = self.lemma.name, self.lemma.activation, self.format.name, label
        name = ".".join(re.sub(r"[^\w.]+", "-", part) for part in parts if part).lstrip(".")
        body = script.split("(set-info :status unknown)\n", 1)[-1]
        head = f"(set-logic {self.encoding.logic})\n(set-info :status {status})\n"
        write_atomically(folder / f"{name}.smt2", (head + body).encode())

    def _proved_steps(self, label: str, steps: Sequence[Truth]) -> Sequence[Truth]:
        for number, (given, step) in enumerate(pairwise([True, *steps]), start=1):
            denial = z3.And(self.domain, given, z3.Not(step))
            if self.check(f"{label}-step-{number}", denial) is not None:
                raise Undecided(f"{label}: step {number} of the proof is false")
        return steps

    def find(self, group: str, name: str, *, holds: bool) -> Witness | None:
        """Inputs that meet a premise, and its conclusion or not. The engine replays them."""
        label = f"{name}-premise" if holds else name if group == "claims" else f"variant-{name}"
        premise, conclusion, steps = getattr(self.clauses, group)[name]
        denial = [] if holds else [z3.Not(conclusion), *self._proved_steps(label, steps)]
        model = self.check(label, z3.And(self.domain, premise, *denial))
        if model is None:
            return None
        fmt = self.format
        witness = {key: self.encoding.read(model, fmt, it) for key, it in self.variables.items()}
        if all(math.isfinite(value) and fmt.contains(value) for value in witness.values()):
            premise, conclusion, _ = getattr(self.lemma.on_numbers(fmt, witness), group)[name]
            if premise and bool(conclusion) == holds:
                return witness
        raise Undecided(f"{label}: the engine does not replay the solver's model {witness}")

    def decide(self) -> tuple[Verdict, Witness | None, str | None]:
        """The verdict, its witness, and a note: a refuted clause, or a variant that holds."""
        for name in self.clauses.claims:
            if witness := self.find("claims", name, holds=False):
                return "refuted", witness, None if name == "claim" else f"in its clause {name!r}"
        for name in self.clauses.claims:
            if not self.find("claims", name, holds=True):
                raise Undecided(f"{name}: no input meets the premise")
        for name in self.clauses.variants:
            if not self.find("variants", name, holds=False):
                return "proved", None, f"its variant {name!r} must be refuted, but holds"
        return "proved", None, None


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
    fmt, started = get_format(fmt), time.perf_counter()
    lemma.require_stated(fmt)
    export = None if smt2 is None else Path(smt2)
    if export:
        export.mkdir(parents=True, exist_ok=True)
    with interrupts.heeded():
        encoding = FloatTheory() if float_theory else BitVectors()
        session = Session(lemma, fmt, encoding, seconds, export)
        try:
            verdict, witness, note = session.decide()
        except Undecided as reason:
            verdict, witness, note = "unknown", None, str(reason)
    return lemma.result(fmt, verdict, witness, note, session.queries, time.perf_counter() - started)
