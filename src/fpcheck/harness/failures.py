"""A claim's failure, as a report takes it."""

import re
import traceback
from contextlib import suppress
from pathlib import Path

import hypothesis

from fpcheck.harness.case_values import CannotBeSaved, encode
from fpcheck.harness.claims import Case, Claim, Refuted, is_built_in
from fpcheck.harness.reproducers import TooLargeToPrint, reproducer
from fpcheck.harness.runner import Failure
from fpcheck.harness.saved_cases import Heading, case_file_of

MOST_CHARACTERS = 400  # of a failure's message
_MOST_PRINTED = 20_000  # characters of a traceback
_MOST_FRAMES = 12
_PLUMBING = Path(__file__).parent, Path(hypothesis.__file__).parent


def first_line_of(error: BaseException) -> str:
    """A `Refuted` is ours, and all of it is kept."""
    return str(error) if isinstance(error, Refuted) else str(error).strip().partition("\n")[0]


def traceback_of(error: BaseException) -> str:
    """Without the frames of the harness and of Hypothesis."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(Path(frame.filename).is_relative_to(folder) for folder in _PLUMBING)
    ]
    lines = traceback.format_list(frames[-_MOST_FRAMES:]) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()[:_MOST_PRINTED]


def bug_of(claim: Claim, error: BaseException) -> str:
    """What two failures of one bug share: where they were raised, and what was wrong.

    This only groups failures in a report. The numbers in a message are left out.
    """
    frames = traceback.extract_tb(error.__traceback__)[-2:]
    words = [type(error).__name__, *(frame.name for frame in frames)]
    if isinstance(error, Refuted):
        before_any_number = re.split(r"[:\d\[(]", str(error), maxsplit=1)[0]
        words.append(before_any_number.rstrip(" -"))
    if not is_built_in(claim.function):  # each of a user's cases is replayed by its own property
        words.append(f"in {claim.statement}")
    return " ".join(words).strip()


def with_case(claim: Claim, case: Case, heading: Heading) -> Failure:
    """The program that replays a case and its file, as far as the case has those forms."""
    failure: Failure = {}
    with suppress(TooLargeToPrint):
        failure["reproducer"] = reproducer(claim, case)
    with suppress(CannotBeSaved):
        failure["file"], failure["case"] = case_file_of(claim, case, heading)
    return failure


def case_text(claim: Claim, case: Case) -> str:
    """The case as a program, or why it is not shown; and why it is not saved, if it is not."""
    try:
        encode(case)
    except CannotBeSaved as value:
        opening = f"The shrunk case cannot be saved or pasted, because it holds {value}"
        too_large = f"{opening}."
    else:
        opening = "The shrunk case, ready to paste"
        too_large = "The shrunk case is too large to print."
    try:
        return f"{opening}:\n\n{reproducer(claim, case)}\n"
    except TooLargeToPrint:
        return too_large
