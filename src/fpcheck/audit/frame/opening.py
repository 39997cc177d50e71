"""The line that opens an audit's summary and its page."""

from collections.abc import Sequence

from fpcheck.audit.frame.changes import Change
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.frame.severity import Severity, limits_for
from fpcheck.audit.frame.wording import FaultRow, exactly, rounded_up, with_standing
from fpcheck.reference import Format
from fpcheck.support.texts import counted


def opening_line(
    name: str,
    rows: Sequence[FaultRow],
    *,
    scope: str,
    output: Format,
    policy: Policy,
    changes: Sequence[Change] | None,
    is_decided: bool,
    further_options: str | None = "",
) -> str:
    """What a person should do about the kernel. `rows` are its differences, gravest first.

    `further_options` are those that an exit status of 0 takes besides a tolerance, or None if no
    tolerance can be promised to do.
    """
    faults = with_standing(rows, "fault")
    if changes is not None:
        return _against_baseline(name, faults, changes, is_decided)
    if not faults:
        return _without_faults(name, rows, scope, policy, is_decided)
    atol = _harmless_tolerance(faults, output)
    if atol is None or further_options is None:
        return f"{name} has {_tally_of(faults)}: {_describe(faults[0])}."
    return _with_small_faults(name, faults, f"--atol {atol} {further_options}".strip())


def _harmless_tolerance(faults: Sequence[FaultRow], output: Format) -> str | None:
    """An --atol that accepts every fault, and is too small to hide a grave one later."""
    errors = [fault.size.absolute for fault in faults]
    limit = limits_for(output).large_absolute
    if min(errors) == 0 or max(errors) >= limit:  # the sign of a zero has no error to accept
        return None
    atol = rounded_up(max(errors), digits=1)
    return atol if float(atol) < limit else None


def _tally_of(faults: Sequence[FaultRow]) -> str:
    """As "a grave fault" or "8 faults, 2 of them grave. The worst"."""
    severity = faults[0].severity
    if len(faults) == 1:
        return f"a {severity} fault"
    alike = sum(fault.severity == severity for fault in faults)
    if alike == len(faults):
        return f"{len(faults)} {severity} faults. The worst"
    return f"{len(faults)} faults, {alike} of them {severity}. The worst"


def _describe(fault: FaultRow) -> str:
    words = f"{fault.kind} in {fault.of}"
    if fault.where:
        words += f" for {fault.where}"
    return f"{words}; at {fault.at} it gives {fault.got}, not {fault.expected}"


def _without_faults(
    name: str, rows: Sequence[FaultRow], scope: str, policy: Policy, is_decided: bool
) -> str:
    if not is_decided:
        return (
            f"{name} showed no fault on {scope}, but not all could be judged, so it did not pass."
        )
    options = []
    if with_standing(rows, "within-atol"):
        options.append(f"--atol {exactly(policy.atol)}")
    if with_standing(rows, "ignored"):
        options.append(f"--ignore {','.join(policy.ignored)}")
    but = f", apart from what {' and '.join(options)} accepted" if options else ""
    return f"{name} passed: it has no fault on {scope}{but}."


def _with_small_faults(name: str, faults: Sequence[FaultRow], options: str) -> str:
    worst = faults[0]
    them = "it" if len(faults) == 1 else "them"
    advice = f"To accept {them}, pass {options}"
    if worst.size.severity > Severity.NEGLIGIBLE:
        return f"{name} has {_tally_of(faults)}: {_describe(worst)}. {advice}"
    number = "a negligible fault" if len(faults) == 1 else f"{len(faults)} faults, all negligible"
    example = f"{worst.kind} in {worst.of} at {worst.at}"
    return f"{name} has {number}: no error is above {worst.error} ({example}). {advice}"


def _against_baseline(
    name: str, faults: Sequence[FaultRow], changes: Sequence[Change], is_decided: bool
) -> str:
    regressed = [fault for fault in faults if fault.state in ("new", "worse")]
    if regressed:
        worst = regressed[0]
        return f"{name} has a {worst.state} fault, which is {worst.severity}: {_describe(worst)}."
    if failing := [change for change in changes if change.fails]:
        return f"The audit of {name} is worse than its baseline: {failing[0].describe()}."
    known = f"; it has {counted(len(faults), 'known fault')}" if faults else ""
    if not is_decided:
        return f"{name} showed nothing new or worse, but not all could be judged{known}."
    return f"{name} passed: no fault is new or worse than in the baseline{known}."
