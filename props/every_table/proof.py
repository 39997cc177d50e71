"""Running every step of the proof, and its verdict."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tqdm import tqdm

from fpcheck.harness.claims import Refuted
from fpcheck.harness.pieces import RunPiece
from fpcheck.harness.results import Result, Verdict
from fpcheck.props import solver
from fpcheck.props.every_table.assemblies import check_assemblies
from fpcheck.props.every_table.contracts import Contracts
from fpcheck.props.every_table.lookups import Lookups
from fpcheck.props.every_table.outlines import MOST_ROWS, check_outlines
from fpcheck.props.every_table.recording import DEPTH
from fpcheck.props.every_table.relu_contracts import ReluContracts
from fpcheck.props.every_table.steps import check_step
from fpcheck.props.every_table.suspects import Broken
from fpcheck.props.every_table.tables import MOST_BITS, Tables
from fpcheck.props.every_table.witnesses import find_witness
from fpcheck.props.lemmas import look_up
from fpcheck.reference import THEOREM_ACTIVATIONS, Problem

STATEMENT = "theorem-3.1"

_TRUSTED = (
    "a gadget's units depend on its arguments alone, and not on what was built before it",
    f"the builder treats a longer table as it treats every table of up to {MOST_ROWS} rows",
    "the builder reads its table and stores its units faithfully, and no table is too large for it",
)
_TRUSTED_WITH_INTERVALS = "the first unit of a gradient path reads z only in the product w⊗z"


class Outcome(NamedTuple):
    """If the builder fails on some table, that is the `problem`."""

    result: Result
    problem: Problem | None


class _Undecided(Exception):
    """The proof cannot go on, though no claim about the builder is broken."""


def _check_monotone(tables: Tables, seconds: float) -> Iterator[int]:
    (lemma,) = look_up("monotone")
    result = solver.prove(lemma, tables.activation.format, seconds=seconds)
    if not result.passed:
        raise _Undecided(f"intervals rest on this lemma: {result.describe()}")
    yield result.cases


def _limits(tables: Tables, by_intervals: bool) -> str:
    """What a proof leaves out, and what it rests on, in a sentence a line."""
    lines = [f"Covered: d = 1 and depth {DEPTH}."]
    if bounds := tables.only_bounds:
        lines.append(f"Covered in {tables.activation.format}: tables whose max|h| is {bounds}.")
    trusted = [*_TRUSTED, _TRUSTED_WITH_INTERVALS] if by_intervals else _TRUSTED
    return "\n".join([*lines, *(f"Only sampled: {claim}." for claim in trusted)])


class _Run:
    def __init__(self, tables: Tables, seconds: float, by_intervals: bool, piece: RunPiece) -> None:
        self.tables, self.seconds, self.by_intervals = tables, seconds, by_intervals
        self._piece = piece
        self._started = time.monotonic()
        self._cases = 0

    def _finish(self, name: str, check: Iterator[int]) -> int:
        done, deadline = 0, time.monotonic() + self.seconds
        with tqdm(desc=name, unit=" cases", delay=1, leave=False, disable=None) as bar:
            for count in check:
                done += count
                bar.update(count)
                if time.monotonic() > deadline:
                    raise _Undecided(f"{self.seconds:g} s ran out while checking the {name}")
        return done

    def _count(self, name: str, check: Iterator[int]) -> int:
        count = self._piece(name, partial(self._finish, name, check))
        self._cases += count
        return count

    def prove(self) -> Outcome:
        tables = self.tables
        if tables.activation.name in THEOREM_ACTIVATIONS and not tables.has_stated_ranges:
            raise _Undecided(
                f"the builder takes only {tables.ranges}, less than the theorem states"
            )
        self._count("step", check_step(tables.activation))
        outlines = self._count("outlines", check_outlines(tables))
        if self.by_intervals:
            self._count("monotone operations", _check_monotone(tables, self.seconds))
            contracts: Contracts = ReluContracts(tables)
        else:
            contracts = Contracts(tables, Lookups(tables.activation))
        fragments = sum(self._count(name, check) for name, check in contracts.checks().items())
        networks = self._count("assemblies", check_assemblies(tables))
        counts = f"{fragments:,} fragments, {outlines:,} outlines and {networks:,} whole networks"
        covers = f"every table with {tables.ranges}"
        if not tables.has_stated_ranges:
            covers += ", to which the builder narrows its ranges"
        if tables.only_bounds:
            covers += f", whose max|h| is {tables.only_bounds}"
        return self.outcome("proved", f"{covers}; from {counts}")

    def explain(self, broken: Broken) -> Outcome:
        witness = find_witness(self.tables, broken)
        if witness is None:
            return self.outcome("unknown", f"no wrong table was found, but this fails: {broken}")
        note = f"{witness.fault}; found where this fails: {broken}"
        return self.outcome("refuted" if witness.network else "unknown", note, witness.problem)

    def outcome(self, verdict: Verdict, note: str, problem: Problem | None = None) -> Outcome:
        witness = None
        if problem is not None:
            witness = Refuted(note, x=problem.x, f=problem.f, h=problem.h, g=problem.g).witness
        result = Result(
            statement=STATEMENT,
            format=self.tables.activation.format.name,
            activation=self.tables.activation.name,
            verdict=verdict,
            cases=self._cases,
            seconds=time.monotonic() - self._started,
            passed=verdict == "proved",
            witness=witness,
            note=note,
            assumed=_limits(self.tables, self.by_intervals) if verdict == "proved" else None,
        )
        return Outcome(result, problem)


def prove_tables(
    tables: Tables,
    *,
    seconds: float,
    by_intervals: bool = False,
    piece: RunPiece = lambda name, work: work(),
) -> Outcome:
    """Theorem 3.1 for all these tables. Past 8 bits it is always `by_intervals`, which needs ReLU.

    `seconds` limits each of its steps. No other thread may build a network meanwhile.
    """
    run = _Run(tables, seconds, by_intervals or tables.activation.format.bits > MOST_BITS, piece)
    try:
        return run.prove()
    except Broken as broken:
        return run.explain(broken)
    except _Undecided as cause:
        return run.outcome("unknown", str(cause))
