"""`fpcheck prove`: choosing statements and formats, and running the proof of each pair."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from fpcheck.harness.documents import ENDED_FIRST, document, write_document
from fpcheck.props import solver
from fpcheck.props.every_table.proof import STATEMENT as THEOREM
from fpcheck.props.every_table.proof import prove_tables
from fpcheck.props.every_table.tables import Tables, default_activations, every_table
from fpcheck.props.lemmas import CATALOGUE, label, look_up
from fpcheck.props.solver import Lemma, Result
from fpcheck.props.solver.prover import DEFAULT_SECONDS
from fpcheck.reference import BadInput, Format, NotCovered
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.files import require_writable
from fpcheck.targets.names import find_activation, find_object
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
    if not names:
        return [list(CATALOGUE)]
    return [_lemmas_named(name) for name in names if name != THEOREM]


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


def _theorem_tasks(formats: Sequence[Format], activations: Sequence[str]) -> list[Tables]:
    chosen = [
        find_activation(name, fmt)
        for fmt in formats
        for name in activations or default_activations(fmt)
    ]
    return [every_table(activation) for activation in dict.fromkeys(chosen)]


def _label(task: _Task | Tables) -> str:
    if isinstance(task, Tables):
        return f"{THEOREM}/{task.activation.name}-{task.activation.format}"
    return f"{label(task.lemma)}-{task.format}"


def _run(task: _Task | Tables, seconds: float, smt2: str | os.PathLike[str] | None) -> Result:
    if isinstance(task, Tables):
        return prove_tables(task, seconds=seconds).result
    return solver.prove(task.lemma, task.format, seconds=seconds, smt2=smt2)


def _results_so_far(
    results: Sequence[Result], tasks_left: Sequence[_Task | Tables]
) -> dict[str, Any]:
    """The file of an unfinished run lists what it lacks, as a report does."""
    content = document(results)
    if tasks_left:
        content["not_run"] = [{"test": _label(task), "reason": ENDED_FIRST} for task in tasks_left]
    return content


def prove(
    lemmas: Sequence[str | Lemma] = (),
    *,
    formats: Sequence[str | Format],
    activations: str | Sequence[str] = (),
    seconds: float = DEFAULT_SECONDS,
    json_file: str | os.PathLike[str] | None = None,
    smt2: str | os.PathLike[str] | None = None,
    beyond_reach: bool = False,
    note: Callable[[str], object] | None = None,
) -> list[Result]:
    """Prove lemmas, by default the whole catalogue, in each format for which they are stated.

    That default leaves out, with a note, what is known to be too hard, unless `beyond_reach`.
    The name "theorem-3.1" gives a result for each of the `activations`, by default the theorem's.
    The JSON file is rewritten after each result, so that an interrupted run keeps what it finished.
    """
    distinct_formats = list(dict.fromkeys(map(get_format, formats)))
    if isinstance(activations, str):
        activations = [activations]
    if activations and THEOREM not in lemmas:
        raise BadInput(f"an activation can be chosen only for {THEOREM}")
    lemma_tasks = _stated_tasks(_lemma_groups(lemmas), distinct_formats)
    theorem_tasks = _theorem_tasks(distinct_formats, activations) if THEOREM in lemmas else []
    if json_file is not None:
        require_writable(Path(json_file))
    if not lemmas and not beyond_reach:
        lemma_tasks = _within_reach(lemma_tasks, note or ignore_note)

    tasks: list[_Task | Tables] = [*lemma_tasks, *theorem_tasks]
    results: list[Result] = []
    with tqdm(tasks, delay=1, leave=False, disable=None, unit="proof") as bar:
        for task in bar:
            bar.set_description(_label(task), refresh=bool(results))
            try:
                results.append(_run(task, seconds, smt2))
            except KeyboardInterrupt:
                for result in results:
                    (note or ignore_note)(f"finished: {result.describe()}")
                raise
            if json_file is not None:
                write_document(Path(json_file), _results_so_far(results, tasks[len(results) :]))
    return results
