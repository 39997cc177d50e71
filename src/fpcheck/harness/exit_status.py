"""The exit status of every command and run, and the one rule that gets it from verdicts."""

from collections.abc import Iterable
from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    FINDING = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERRUPTED = 130  # as a shell reports SIGINT
    BROKEN_PIPE = 141  # and SIGPIPE


def status_of(
    failed_verdicts: Iterable[str] = (), *, has_finding: bool = False, is_complete: bool = True
) -> ExitStatus:
    """A finding outranks what is undecided, and neither passes.

    `failed_verdicts` are the verdicts that were not the expected ones. Each is a finding, except
    `unknown`. `has_finding` is for one that has no verdict, such as a changed baseline.
    `is_complete` is false if some of the work did not run, or none did.
    """
    failed = set(failed_verdicts)
    if has_finding or failed - {"unknown"}:
        return ExitStatus.FINDING
    if failed or not is_complete:
        return ExitStatus.UNDECIDED
    return ExitStatus.OK
