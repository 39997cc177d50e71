"""Lemmas on the engine alone: at given points, or on every input of a small format."""

import time
from collections.abc import Iterator

import numpy as np

from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver.statements import Lemma, Witness
from fpcheck.reference import Format, NotCovered
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats

MAX_INPUTS = 2**26
_ROWS_PER_BLOCK = 2**18

Columns = dict[str, Floats]  # a column of values for each variable


def _row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def first_failure(lemma: Lemma, fmt: Format, columns: Columns) -> tuple[Witness | None, int]:
    """The first row that breaks a claim, and the fewest rows that met any one premise."""
    rows_meeting_premise = []
    for claim in lemma.on_numbers(fmt, columns).claims.values():
        meets_premise = np.broadcast_to(claim.premise, _row_count(columns))
        fails = meets_premise & ~np.asarray(claim.conclusion)
        if fails.any():
            row = fails.argmax()
            return {variable: float(column[row]) for variable, column in columns.items()}, 0
        rows_meeting_premise.append(int(meets_premise.sum()))
    return None, min(rows_meeting_premise)


def _count_inputs(lemma: Lemma, fmt: Format) -> int:
    zeros = 2 if fmt.has_negative_zero else 1
    return int((2 * fmt.largest_ordinal + zeros) ** len(lemma.variables))


def _blocks_of_all_inputs(lemma: Lemma, fmt: Format) -> Iterator[Columns]:
    values = np.append(fmt.values(), -0.0) if fmt.has_negative_zero else fmt.values()
    grid_shape = [len(values)] * len(lemma.variables)
    total = _count_inputs(lemma, fmt)
    for start in range(0, total, _ROWS_PER_BLOCK):
        rows = np.arange(start, min(start + _ROWS_PER_BLOCK, total))
        columns = [values[indices] for indices in np.unravel_index(rows, grid_shape)]
        yield dict(zip(lemma.variables, columns, strict=True))


def exhaust(lemma: Lemma, fmt: str | Format) -> Result:
    """Try a lemma on every finite input, -0 included, without the solver."""
    started = time.perf_counter()
    fmt = get_format(fmt)
    lemma.require_stated(fmt)
    total = _count_inputs(lemma, fmt)
    if total > MAX_INPUTS:
        raise NotCovered(f"{lemma.name} has {total:,} inputs in {fmt}; the limit is {MAX_INPUTS:,}")

    witness = None
    inputs_tried = inputs_meeting_premises = 0
    for columns in _blocks_of_all_inputs(lemma, fmt):
        witness, meeting_premises = first_failure(lemma, fmt, columns)
        inputs_tried += _row_count(columns)
        inputs_meeting_premises += meeting_premises
        if witness:
            break

    verdict: Verdict = "exhausted"
    note = None
    if witness:
        verdict = "refuted"
    elif not inputs_meeting_premises:
        verdict = "unknown"
        note = "no input meets the premise"
    seconds = time.perf_counter() - started
    return lemma.result(fmt, verdict, witness, note, cases=1, seconds=seconds, inputs=inputs_tried)
