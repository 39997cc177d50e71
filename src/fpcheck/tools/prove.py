"""`fpcheck prove`: choosing lemmas and formats, and running the solver on each pair."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from fpcheck.harness.documents import ENDED_FIRST, document, write_document
from fpcheck.props import solver
from fpcheck.props.lemmas import CATALOGUE, label, look_up
from fpcheck.props.solver import Lemma, Result
from fpcheck.props.solver.prover import DEFAULT_SECONDS
from fpcheck.reference import BadInput, Format, NotCovered
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.files import require_writable
from fpcheck.targets.names import find_object
from fpcheck.tools.notes import Note, ignore_note


class _Task(NamedTuple):
    lemma: Lemma
    format: Format


def _lemmas_named(name: str | Lemma) -> list[Lemma]:
    """One id may stand for several lemmas, each of one activation."""
    if isinstance(name, Lemma):
        return [name]
    if ":" not in name:
        return look_up(name)
    imported = find_object(name)
    if not isinstance(imported, Lemma):
        raise BadInput(f"{name} is not a lemma; decorate it with @lemma(...)")
    return [imported]


def _lemma_groups(names: Sequence[str | Lemma]) -> list[list[Lemma]]:
    """The lemmas of each name. With no name, the whole catalogue is the one group."""
    return [_lemmas_named(name) for name in names] or [list(CATALOGUE)]


def chosen_lemmas(names: Sequence[str | Lemma]) -> list[Lemma]:
    """The lemmas that `prove` takes these names for."""
    return [lemma for group in _lemma_groups(names) for lemma in group]


def _stated_tasks(groups: Sequence[Sequence[Lemma]], formats: Sequence[Format]) -> list[_Task]:
    """Each lemma in each format for which it is stated, once. Every group must give a task."""
    tasks = []
    for group in groups:
        stated = [_Task(lemma, fmt) for lemma in group for fmt in formats if lemma.applies(fmt)]
        if not stated:
            raise NotCovered(f"{group[0].name} is not stated for {', '.join(map(str, formats))}")
        tasks += stated
    return list(dict.fromkeys(tasks))


def _within_reach(tasks: Sequence[_Task], note: Note) -> list[_Task]:
    kept = []
    for lemma, fmt in tasks:
        if lemma.is_within_reach(fmt):
            kept.append(_Task(lemma, fmt))
        else:
            note(f"not tried: {lemma.name} in {fmt} is too hard; name it or pass --all to try")
    return kept


def _results_so_far(results: Sequence[Result], tasks_left: Sequence[_Task]) -> dict[str, Any]:
    """The file of an unfinished run lists what it lacks, as a report does."""
    content = document(results)
    if tasks_left:
        content["not_run"] = [
            {"test": f"{label(lemma)}-{fmt}", "reason": ENDED_FIRST} for lemma, fmt in tasks_left
        ]
    return content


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
    """Prove lemmas, by default the whole catalogue, in each format for which they are stated.

    That default leaves out, with a note, what is known to be too hard, unless `beyond_reach`.
    The JSON file is rewritten after each result, so that an interrupted run keeps what it finished.
    """
    distinct_formats = list(dict.fromkeys(map(get_format, formats)))
    tasks = _stated_tasks(_lemma_groups(lemmas), distinct_formats)
    if json_file is not None:
        require_writable(Path(json_file))
    if not lemmas and not beyond_reach:
        tasks = _within_reach(tasks, note or ignore_note)

    results: list[Result] = []
    with tqdm(tasks, delay=1, leave=False, disable=None, unit="lemma") as bar:
        for lemma, fmt in bar:
            bar.set_description(f"{lemma.name} in {fmt}", refresh=bool(results))
            results.append(solver.prove(lemma, fmt, seconds=seconds, smt2=smt2))
            if json_file is not None:
                write_document(Path(json_file), _results_so_far(results, tasks[len(results) :]))
    return results
