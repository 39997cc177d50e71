"""What `fpcheck prove` prints."""

from collections.abc import Sequence

from fpcheck.props.lemmas import label
from fpcheck.props.solver import Lemma, Result
from fpcheck.reference import get_format
from fpcheck.support.columns import aligned
from fpcheck.support.texts import printable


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


def proof_lines(results: Sequence[Result], chosen: Sequence[Lemma]) -> list[str]:
    """The verdicts with their seconds, what the lemmas claim, and the witnesses and failures."""
    tried = [lemma for lemma in chosen if any(_is_result_of(result, lemma) for result in results)]
    lines = _verdict_table(results, tried)
    for paragraph in (_summaries(tried), _remarks(results)):
        if paragraph:
            lines += ["", *paragraph]
    return lines
