"""Lemmas on the engine alone: at one point, or on every input of a small format."""

import time

import numpy as np

from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver.statements import Lemma
from fpcheck.reference import Format, NotCovered, get_format
from fpcheck.reference.arrays import Floats

MAX_INPUTS = 2**26
_BLOCK = 2**18


def first_failure(
    lemma: Lemma, fmt: Format, values: dict[str, Floats]
) -> tuple[dict[str, float] | None, int]:
    """The first row that breaks a claim, and the fewest rows that met any one premise."""
    rows, met = len(next(iter(values.values()))), []
    for premise, conclusion, _ in lemma.on_numbers(fmt, values).claims.values():
        inside = np.broadcast_to(premise, rows)
        for row in np.flatnonzero(inside & ~np.asarray(conclusion))[:1]:
            return {letter: float(column[row]) for letter, column in values.items()}, 0
        met.append(int(inside.sum()))
    return None, min(met)


def exhaust(lemma: Lemma, fmt: str | Format) -> Result:
    """Try a lemma on every finite input, -0 included, without the solver."""
    fmt, started = get_format(fmt), time.perf_counter()
    lemma.require_stated(fmt)
    total = (2 * fmt.largest_ordinal + 1 + fmt.has_negative_zero) ** len(lemma.letters)
    if total > MAX_INPUTS:
        raise NotCovered(f"{lemma.name} has {total:,} inputs in {fmt}; the limit is {MAX_INPUTS:,}")
    axis = np.append(fmt.values(), [-0.0] * fmt.has_negative_zero)
    witness, met, tried = None, 0, 0
    while tried < total and witness is None:
        block = np.arange(tried, min(tried + _BLOCK, total))
        places = np.unravel_index(block, [len(axis)] * len(lemma.letters))
        values = {letter: axis[at] for letter, at in zip(lemma.letters, places, strict=True)}
        witness, count = first_failure(lemma, fmt, values)
        met, tried = met + count, tried + len(block)
    verdict: Verdict = "refuted" if witness else "exhausted" if met else "unknown"
    note = "no input meets the premise" if verdict == "unknown" else None
    return lemma.result(fmt, verdict, witness, note, 1, time.perf_counter() - started, tried)
