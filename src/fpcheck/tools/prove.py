"""`fpcheck prove`: choosing lemmas, running them, and showing the matrix."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fpcheck.harness.documents import ENDED_FIRST, document, write_document
from fpcheck.props import lemmas as book
from fpcheck.props import solver
from fpcheck.props.solver import Lemma, Result
from fpcheck.props.solver.prover import DEFAULT_SECONDS
from fpcheck.reference import BadInput, Format, NotCovered, get_format
from fpcheck.reference.files import require_writable
from fpcheck.support.columns import aligned
from fpcheck.targets.names import find_object

__all__ = ["prove"]


def _import_lemma(name: str) -> Lemma:
    found = find_object(name)
    if not isinstance(found, Lemma):
        raise BadInput(f"{name} is not a lemma; decorate it with @lemma(...)")
    return found


def _resolve(name: str | Lemma) -> list[Lemma]:
    if isinstance(name, Lemma):
        return [name]
    return [_import_lemma(name)] if ":" in name else book.look_up(name)


def prove(
    lemmas: Sequence[str | Lemma] = (),
    *,
    formats: Sequence[str | Format],
    seconds: float = DEFAULT_SECONDS,
    json_file: str | os.PathLike[str] | None = None,
    smt2: str | os.PathLike[str] | None = None,
    beyond_reach: bool = False,
    note: Callable[[str], object] | None = None,
) -> list[Result]:
    """Prove lemmas, by default the whole book, in each of the formats for which they are stated.

    That default leaves out, with a note, what is known to be too hard, unless `beyond_reach`.
    The JSON file is rewritten after each result, so that an interrupted run keeps what it finished.
    """
    chosen = list(dict.fromkeys(map(get_format, formats)))
    work: dict[tuple[Lemma, Format], None] = {}
    for group in map(_resolve, lemmas) if lemmas else [list(book.BOOK)]:
        stated = [(entry, fmt) for entry in group for fmt in chosen if entry.applies(fmt)]
        if not stated:
            raise NotCovered(f"{group[0].name} is not stated for {', '.join(map(str, chosen))}")
        work |= dict.fromkeys(stated)
    if json_file is not None:
        require_writable(Path(json_file))
    if not (lemmas or beyond_reach):
        for entry, fmt in [pair for pair in work if not pair[0].is_within_reach(pair[1])]:
            del work[entry, fmt]
            if note:
                note(f"not tried: {entry.name} in {fmt} is too hard; name it or pass --all to try")
    results: list[Result] = []
    with tqdm(work, delay=1, leave=False, disable=None, unit="lemma") as bar:
        for entry, fmt in bar:
            bar.set_description(f"{entry.name} in {fmt}", refresh=bool(results))
            results.append(solver.prove(entry, fmt, seconds=seconds, smt2=smt2))
            if json_file is not None:
                write_document(Path(json_file), _progress(results, list(work)[len(results) :]))
    return results


def _progress(results: Sequence[Result], left: Sequence[tuple[Lemma, Format]]) -> dict[str, Any]:
    """The file of an unfinished run lists what it lacks, as a report does."""
    not_run = [{"test": f"{book.label(entry)}-{fmt}", "reason": ENDED_FIRST} for entry, fmt in left]
    return document(results) | ({"not_run": not_run} if not_run else {})


def matrix(results: Sequence[Result]) -> list[str]:
    """Lemma by format, with each verdict and its seconds; then the witnesses and the failures."""
    formats = sorted({it.format for it in results}, key=lambda it: (get_format(it).bits, it))
    rows: dict[str, dict[str, str]] = {}
    for it in results:
        name = f"{it.statement}/{it.activation}" if it.statement == "lemma-3.4" else it.statement
        verdict = it.verdict if it.passed else it.verdict.upper()
        rows.setdefault(name, {})[it.format] = f"{verdict} {it.seconds:.1f}s"
    cells = [[name, *(row.get(fmt, "-") for fmt in formats)] for name, row in rows.items()]
    remarks = [
        f"{'as expected' if it.passed else 'FAILED'}: {it.describe()}"
        for it in results
        if not it.passed or (it.witness and len(formats) == 1)
    ]
    return aligned([["lemma", *formats], *cells]) + [""] * bool(remarks) + remarks
