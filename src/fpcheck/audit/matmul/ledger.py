"""The failures of an audit, gathered into a few findings. The first of each is looked into."""

from dataclasses import dataclass, field, replace

from fpcheck.audit.matmul.calls import Call
from fpcheck.audit.matmul.causes import Cause, Inquiry, explains
from fpcheck.audit.matmul.judging import Judge, Miss
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.recurrence import self_contained
from fpcheck.audit.matmul.shrinking import Shrinker, is_shrinkable
from fpcheck.audit.matmul.suspects import Suspect, amended
from fpcheck.audit.matmul.trials import EXACT_SUMS, Trial

_SECONDS_TO_SHRINK = 6.0
# Past these, a failure is looked into only if no finding has its symptom.
_MOST_INQUIRIES = 5
_SECONDS_FOR_INQUIRIES = 6.0


@dataclass(kw_only=True)
class Finding:
    """`failed` holds each trial that is put down to it, with its count of wrong results.

    `caveat` says what is lacking in the `shrunk` case, if anything. `suspects` tell which
    other wrong results belong here.
    """

    shrunk: Miss
    cause: Cause | None
    caveat: str | None
    failed: dict[Trial, int] = field(default_factory=dict)
    symptoms: set[Kind] = field(default_factory=set)
    suspects: list[Suspect] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return self.cause.kind if self.cause else self.shrunk.symptom

    @property
    def suspect(self) -> Suspect | None:
        return self.cause.suspect if self.cause else None


class Ledger:
    """`findings` has one of each kind, in the order in which they were found."""

    def __init__(self, judge: Judge, seed: int) -> None:
        self.findings: list[Finding] = []
        self._judge = judge
        self._lenient = judge  # which admits the faults that were named, where a declaration can
        self._seed = seed
        self._inquiries = 0
        self._seconds = 0.0

    def enter(self, trial: Trial, miss: Miss, previous: Call | None) -> None:
        """`previous` is the call that the kernel had before this trial."""
        finding = self._known_finding(trial, miss) or self._look_into(trial, miss, previous)
        finding.failed[trial] = miss.count
        finding.symptoms.add(miss.symptom)

    def _known_finding(self, trial: Trial, miss: Miss) -> Finding | None:
        for finding in self.findings:
            if self._accounts_for(finding, trial, miss):
                return finding
        if self._inquiries < _MOST_INQUIRIES and self._seconds < _SECONDS_FOR_INQUIRIES:
            return None
        alike = [finding for finding in self.findings if miss.symptom in finding.symptoms]
        return alike[-1] if alike else None

    def _accounts_for(self, finding: Finding, trial: Trial, miss: Miss) -> bool:
        if miss.wrong is None or finding.shrunk.wrong is None:
            return miss.symptom == finding.kind
        if finding.suspects:
            return any(explains(suspect, miss) for suspect in finding.suspects)
        # What spoils even exact sums spoils any numbers of that shape.
        if trial._replace(filling=EXACT_SUMS) in finding.failed:
            return True
        if finding.kind in (Kind.DEPENDS_ON_EARLIER_CALLS, Kind.INTERMITTENT):
            return True  # with such a fault, no other can be told from it
        if finding.cause is None:
            return miss.symptom in finding.symptoms
        return any(failed.filling == trial.filling for failed in finding.failed)

    def _look_into(self, trial: Trial, miss: Miss, previous: Call | None) -> Finding:
        started = self._judge.kernel.clock()
        found = self._inquire(trial, miss, previous)
        self._inquiries += 1
        self._seconds += self._judge.kernel.clock() - started

        finding = next((known for known in self.findings if known.kind == found.kind), found)
        if finding is found:
            self.findings.append(finding)
        if found.suspect is not None:
            finding.suspects.append(found.suspect)
            self._admit(found.suspect, finding)
        return finding

    def _admit(self, suspect: Suspect, finding: Finding) -> None:
        """Put what its widest remedy allows down to it, so that a second fault stands out."""
        lenient = self._lenient
        for fields in reversed(suspect.remedies):
            if arithmetic := amended(lenient.arithmetic, fields, lenient.format):
                self._lenient = replace(lenient, arithmetic=arithmetic)
                finding.suspects.append(suspect._replace(predict=self._lenient.allowed))
                return

    def _inquire(self, trial: Trial, miss: Miss, previous: Call | None) -> Finding:
        judge = self._judge
        if self._lenient is not judge and (remaining := self._lenient.miss(miss.case)):
            judge, miss = self._lenient, remaining
        again = self_contained(judge, miss, previous)
        if again is None:
            words = "the same call was right when it was made again"
            caveat = "It did not recur, so it is not shrunk and its program may pass."
            retried = replace(miss, case=replace(miss.case, tries=2))
            return Finding(
                shrunk=retried, cause=Cause(kind=Kind.INTERMITTENT, words=words), caveat=caveat
            )
        if not is_shrinkable(again):
            caveat = "It is not shrunk, since each try would take the whole time limit."
            return Finding(shrunk=again, cause=None, caveat=caveat)

        shrunk, is_finished = _shrink(judge, again)
        cause = Inquiry(judge, trial, shrunk, self._seed).cause()
        if judge is not self._judge:  # the example is to be told against the user's declaration
            shrunk = self._judge.miss(shrunk.case) or shrunk
        unfinished = "There was no time to shrink it further."
        return Finding(shrunk=shrunk, cause=cause, caveat=None if is_finished else unfinished)


def _shrink(judge: Judge, miss: Miss) -> tuple[Miss, bool]:
    deadline = judge.kernel.clock() + _SECONDS_TO_SHRINK
    shrinker = Shrinker(judge, miss, lambda: judge.kernel.clock() > deadline)
    shrunk = shrinker.shrink()
    if shrunk.case.before is not None and shrunk is not miss:
        # What the tries left behind may have made the smaller case fail.
        judge.kernel.forget(miss.case)
        shrunk = judge.miss(shrunk.case, shrunk.symptom) or miss
    return shrunk, shrinker.is_finished
