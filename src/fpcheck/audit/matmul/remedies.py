"""A declaration under which a failing kernel would pass, if its causes suggest one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, product

from fpcheck.audit.matmul.causes import FRESH
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.ledger import Finding
from fpcheck.audit.matmul.suspects import Fields, amended
from fpcheck.audit.matmul.trials import Trial
from fpcheck.reference import Arithmetic

_MOST_CANDIDATES = 8
_FAILED_TRIALS = 24  # of each finding
_OTHER_TRIALS = 60
_LARGEST_MATRIX = 2**17


def passing_declaration(
    judge: Judge, findings: Sequence[Finding], ran: Sequence[Trial], seed: int
) -> Fields | None:
    """It is tried with fresh numbers on some trials that failed, and on some that did not."""
    trials = [trial for finding in findings for trial in _some(finding.failed, _FAILED_TRIALS)]
    trials += _some(ran, _OTHER_TRIALS)
    for stated, arithmetic in islice(_candidates(judge, findings), _MOST_CANDIDATES):
        other = replace(judge, arithmetic=arithmetic)
        examples = (finding.shrunk.case for finding in findings)
        fresh = (other.draw(trial, seed + FRESH) for trial in trials)
        if not any(map(other.miss, chain(examples, fresh))):
            return stated
    return None


def _some(trials: Iterable[Trial], count: int) -> list[Trial]:
    """Spread over those that are quick to run."""
    quick = [trial for trial in trials if trial.shape.largest_matrix <= _LARGEST_MATRIX]
    return quick[:: len(quick) // count + 1]


def _candidates(judge: Judge, findings: Sequence[Finding]) -> Iterator[tuple[Fields, Arithmetic]]:
    """Each has one remedy for every finding that has any."""
    suspects = [finding.suspect for finding in findings if finding.suspect]
    choices = [suspect.remedies for suspect in suspects if suspect.remedies]
    if not choices:
        return
    for remedies in product(*choices):
        fields = {key: value for remedy in remedies for key, value in remedy.items()}
        arithmetic = amended(judge.arithmetic, fields, judge.format)
        if arithmetic is not None:
            stated = fields if "unit" in fields else declared_fields(arithmetic) | fields
            yield stated, arithmetic


def declared_fields(arithmetic: Arithmetic) -> Fields:
    """Those that bear on a @ b, and differ from the defaults."""
    beside_the_point = ("bias", "activation_ulps", "excess_precision")
    fields = arithmetic.as_dict()
    return {key: value for key, value in fields.items() if key not in beside_the_point}
