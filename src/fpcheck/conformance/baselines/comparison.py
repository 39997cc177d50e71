"""The changes of one comparison with a baseline, and which of them `--allow no-worse` lets pass."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.baselines.accuracy import Accuracy, compare_accuracy, over_trials
from fpcheck.conformance.baselines.differences import Difference, Rerun, describe_change
from fpcheck.conformance.checks import Failure, NoAnswer, judge
from fpcheck.reference import Arithmetic, Format, get_format
from fpcheck.reference.arrays import Floats, same_bits

ALLOWANCES = ("no-worse",)

# For each format, the declarations to keep, each under the words that name it.
Declarations = Callable[[Format], Mapping[str, Arithmetic]]


class Change(NamedTuple):
    """A lost result or another construction has no `format`, and is never allowed.

    Only those and a theorem's network have no `accuracy`.
    """

    difference: Difference
    format: Format | None = None
    accuracy: Accuracy | None = None
    breaks_declaration: bool = False


class Comparison:
    """Collects what has changed. `declarations` is None if no change is allowed."""

    def __init__(self, declarations: Declarations | None) -> None:
        self.changes: list[Change] = []
        self._declarations = declarations

    def add(self, outcome: Rerun | Difference) -> None:
        if isinstance(outcome, Difference):
            self.changes.append(Change(difference=outcome))
        elif isinstance(outcome.present, NoAnswer):
            detail = f"lost: the engine {outcome.present.message}"
            self.add(_difference(outcome, results=outcome.recorded.size, detail=detail))
        elif not same_bits(outcome.recorded, outcome.present).all():
            self.changes.append(self._change_in(outcome, outcome.present))

    def refused(self) -> list[Difference]:
        """The changes that are not allowed."""
        if self._declarations is None:
            return [change.difference for change in self.changes]
        with_widespread_loss = {
            fmt
            for fmt, accuracies in self._accuracies().items()
            if over_trials(accuracies).is_loss_widespread
        }
        refused = []
        for change in self.changes:
            if not _is_no_worse(change):
                refused.append(change.difference)
            elif change.format in with_widespread_loss and _has_lost_a_little(change):
                detail = f"{change.difference.detail} on its own, but most trials have lost too"
                refused.append(change.difference._replace(detail=detail))
        return refused

    def summary(self) -> list[str]:
        """For each format in which results changed, their error and what they were held to."""
        lines = []
        for fmt, accuracies in self._accuracies().items():
            overall = over_trials(accuracies)
            lines.append(
                f"{fmt}: {overall.trend}. The changed results typically err by "
                f"{overall.before:.3g} ulps before and {overall.after:.3g} after."
            )
            excused = sum(accuracy.excused for accuracy in accuracies)
            if excused:
                lines.append(
                    f"{fmt}: {excused:,} changed results are ∞ or NaN where the order of a sum "
                    "decides that. Their error was not judged."
                )
            if self._declarations is not None:
                lines.append(f"{fmt}: {self._how_declarations_fared(fmt)}")
        if any(change.format and not change.accuracy for change in self.changes):
            lines.append(
                "Results of the theorems' networks have changed. Their error was not judged, as "
                "they are built from rounding errors."
            )
        return lines

    def _change_in(self, rerun: Rerun, present: Floats) -> Change:
        fmt = rerun.trial.network.format
        result_format = _format_of_results(fmt, rerun.recorded)
        details = [describe_change(result_format, rerun.recorded, present)]
        accuracy = None
        if rerun.exact is not None:
            accuracy = compare_accuracy(result_format, rerun.exact(), rerun.recorded, present)
            details.append(accuracy.describe())
        breach = self._breach_of_declaration(rerun)
        if breach:
            details.append(breach)
        changed = int(np.count_nonzero(~same_bits(rerun.recorded, present)))
        return Change(
            difference=_difference(rerun, results=changed, detail="; ".join(details)),
            format=fmt,
            accuracy=accuracy,
            breaks_declaration=bool(breach),
        )

    def _declared_for(self, fmt: Format) -> Mapping[str, Arithmetic]:
        return self._declarations(fmt) if self._declarations else {}

    def _breach_of_declaration(self, rerun: Rerun) -> str:
        for name, arithmetic in self._declared_for(rerun.trial.network.format).items():
            if not _speaks_of_activation(arithmetic, rerun):
                continue
            verdict = judge(arithmetic, rerun.trial, rerun.direction, rerun.present)
            if isinstance(verdict, Failure):
                return f"breaks {name}: {verdict.describe()}"
        return ""

    def _accuracies(self) -> dict[Format, list[Accuracy]]:
        by_format = defaultdict(list)
        for change in self.changes:
            if change.format is not None and change.accuracy is not None:
                by_format[change.format].append(change.accuracy)
        return by_format

    def _how_declarations_fared(self, fmt: Format) -> str:
        names = " and ".join(self._declared_for(fmt))
        if not names:
            return "the engine declares no arithmetic, so accuracy alone was judged."
        breaches = sum(change.breaks_declaration for change in self.changes if change.format == fmt)
        if breaches:
            return f"{breaches:,} of the changes break a declaration."
        return f"the changed results keep {names}."


def _is_no_worse(change: Change) -> bool:
    if change.format is None or change.breaks_declaration:
        return False
    return change.accuracy is None or change.accuracy.trend != "worse"


def _has_lost_a_little(change: Change) -> bool:
    accuracy = change.accuracy
    return accuracy is not None and accuracy.after.typical > accuracy.before.typical


def _difference(rerun: Rerun, *, results: int, detail: str) -> Difference:
    return Difference(trial=rerun.label, part=rerun.direction, results=results, detail=detail)


def _format_of_results(fmt: Format, recorded: Floats) -> Format:
    """The network's, unless the engine gives its results in a wider one."""
    for candidate in (fmt, get_format("float32")):
        if candidate.contains(recorded).all():
            return candidate
    return get_format("float64")


def _speaks_of_activation(arithmetic: Arithmetic, rerun: Rerun) -> bool:
    """A declaration that gives errors for some activations by name says nothing of the others."""
    network, ulps = rerun.trial.network, arithmetic.activation_ulps
    if network.depth == 1 or not isinstance(ulps, Mapping) or not ulps:
        return True
    return network.activation.name in ulps
