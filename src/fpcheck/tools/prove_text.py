"""What `fpcheck prove` prints."""

import shlex
from collections.abc import Sequence

import numpy as np

from fpcheck.props.every_table.proof import STATEMENT as THEOREM
from fpcheck.props.lemmas import label
from fpcheck.props.solver import Lemma, Result
from fpcheck.reference import get_format
from fpcheck.support.columns import aligned
from fpcheck.support.texts import printable
from fpcheck.tables.table import Table


def _is_result_of(result: Result, lemma: Lemma) -> bool:
    return result.statement == lemma.name and result.activation == lemma.activation


def _cell(result: Result) -> str:
    verdict = result.verdict if result.passed else result.verdict.upper()
    return f"{verdict} {result.seconds:.1f}s"


def _verdict_table(results: Sequence[Result], lemmas: Sequence[Lemma]) -> list[str]:
    """A row for each lemma and a column for each format, the narrowest first."""
    formats = {result.format for result in results}
    columns = sorted(formats, key=lambda name: (get_format(name).bits, name))
    cells_by_label = {
        label(lemma): {
            result.format: _cell(result) for result in results if _is_result_of(result, lemma)
        }
        for lemma in lemmas
    }
    rows = [["lemma", *columns]]
    for name, cells in cells_by_label.items():
        rows.append([name, *(cells.get(fmt, "-") for fmt in columns)])
    return aligned(rows)


def _summaries(lemmas: Sequence[Lemma]) -> list[str]:
    by_id = {lemma.name: printable(lemma.summary) for lemma in lemmas if lemma.summary}
    if not by_id:
        return []
    heading = "What each lemma claims (+, - and * are rounded):"
    return [heading, *(f"{name}: {summary}" for name, summary in by_id.items())]


def _facts_used(results: Sequence[Result]) -> list[str]:
    """Each sentence once, with the lemmas whose proofs rest on it."""
    lemmas_by_sentence: dict[str, dict[str, None]] = {}
    for result in results:
        for sentence in (result.assumed or "").splitlines():
            lemmas_by_sentence.setdefault(sentence, {})[result.statement] = None
    if not lemmas_by_sentence:
        return []
    lines = [f"{', '.join(names)}: {sentence}" for sentence, names in lemmas_by_sentence.items()]
    return ["What the proofs rest on:", *lines]


def _remarks(results: Sequence[Result]) -> list[str]:
    """Every failure, and in a run of one format also the witnesses of the false lemmas."""
    has_one_format = len({result.format for result in results}) == 1
    remarks = []
    for result in results:
        if not result.passed:
            remarks.append(f"FAILED: {result.describe()}")
        elif result.witness and has_one_format:
            remarks.append(f"as expected: {result.describe()}")
    return remarks


def _lemma_lines(results: Sequence[Result], chosen: Sequence[Lemma]) -> list[str]:
    tried = [lemma for lemma in chosen if any(_is_result_of(result, lemma) for result in results)]
    lines = _verdict_table(results, tried)
    for paragraph in (_summaries(tried), _facts_used(results), _remarks(results)):
        if paragraph:
            lines += ["", *paragraph]
    return lines


def _witness_table(result: Result) -> list[str]:
    """The table on which the builder fails, as a file for `fpcheck build`."""
    numbers = [float.fromhex(text) for text in (result.witness or {}).values()]
    x, f, h, g = np.reshape(numbers, (4, -1))
    options = ["--activation", result.activation or "", "--format", result.format, "--depth", "7"]
    command = printable(shlex.join(["fpcheck", "build", "table.csv", *options, "-o", "net"]))
    table = Table(x=x[:, None], f=f, h=h, g=g[:, None])
    return [f"To replay it, save these lines as table.csv and run: {command}", *table.csv_lines()]


def _theorem_lines(results: Sequence[Result]) -> list[str]:
    lines = []
    for result in results:
        subject = printable(f"{THEOREM} ({result.activation}) in {result.format}")
        lines += [f"{subject}: {_cell(result)}", f"  {printable(result.note or '')}"]
        if result.witness:
            lines += _witness_table(result)
    assumed = [line for result in results for line in (result.assumed or "").splitlines()]
    if assumed:
        lines += ["", "The limits of this proof:"]
        lines += [f"  {line}" for line in dict.fromkeys(assumed)]
    return lines


def proof_lines(results: Sequence[Result], chosen: Sequence[Lemma]) -> list[str]:
    """The verdicts with their seconds, what they claim, and the witnesses and failures."""
    of_lemmas = [
        result for result in results if any(_is_result_of(result, lemma) for lemma in chosen)
    ]
    of_theorem = [result for result in results if result not in of_lemmas]
    lines = _lemma_lines(of_lemmas, chosen) if of_lemmas else []
    if of_lemmas and of_theorem:
        lines.append("")
    return lines + _theorem_lines(of_theorem)
