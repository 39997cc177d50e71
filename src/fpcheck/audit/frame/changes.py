"""What every comparison with a baseline has: its changes, and its refusal of other options."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fpcheck.audit.frame.policy import CONDITIONS_OF_A_POLICY
from fpcheck.reference import BadInput

State = Literal["new", "worse", "same", "better", "fixed"]


class Change(NamedTuple):
    """How something compares with the baseline.

    `subject` is a fault, such as "nan in the value", a statement's id or a family of layouts.
    """

    subject: str
    state: State
    detail: str = ""

    @property
    def fails(self) -> bool:
        return self.state in ("new", "worse")

    def describe(self) -> str:
        return f"{self.subject} ({self.detail})" if self.detail else self.subject


class FaultKey(NamedTuple):
    """What identifies a fault from one audit to the next: its `kind` and its `of`."""

    kind: str
    of: str

    def __str__(self) -> str:
        return f"{self.kind} in the {self.of}"


def require_same_conditions(path: Path, stored: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    """Otherwise the two audits would not try the same inputs, or not judge them alike.

    A file has no key for an option of the policy that was not given.
    """
    for key in dict.fromkeys([*ours, *CONDITIONS_OF_A_POLICY]):
        if stored.get(key) == ours.get(key):
            continue
        if key in CONDITIONS_OF_A_POLICY:
            raise BadInput(
                f"{path}: it was made {_with_option(key, stored.get(key))}, but this audit is "
                f"{_with_option(key, ours.get(key))}; give both the same options"
            )
        theirs = stored.get(key)
        raise BadInput(f"{path}: its {key} is {theirs!r:.200}, but this audit's is {ours[key]!r}")


def _with_option(key: str, value: Any) -> str:
    flag = f"--{key.replace('_', '-')}"
    if value is None:
        return f"without {flag}"
    return f"with {flag} {value!r:.120}"


def change_notes(changes: Sequence[Change]) -> list[str]:
    lines = []
    for state in ("new", "worse", "better", "fixed"):
        texts = [change.describe() for change in changes if change.state == state]
        if texts:
            lines.append(f"{state.capitalize()}: {'; '.join(texts)}.")
    return lines


def state_of(changes: Sequence[Change] | None, key: FaultKey) -> str:
    """As "new" or "same". A difference that does not fail has no state."""
    states = {change.subject: change.state for change in changes or []}
    return states.get(str(key), "")


def compare_extents(
    *, counts: tuple[int, int], ulps: tuple[float, float], has_spread: bool, noun: str
) -> tuple[State, str]:
    """A fault's state, and why. Each pair has this audit's figure, and then the baseline's."""
    count, count_before = counts
    error, error_before = ulps
    by_count = f"{count:,} {noun}s, was {count_before:,}"
    by_error = f"up to {error:,.0f} ulps, was {error_before:,.0f}"
    if count > count_before:
        return "worse", by_count
    if error > error_before:
        return "worse", by_error
    if has_spread:
        return "worse", "on inputs that did not have it"
    if count < count_before:
        return "better", by_count
    if error < error_before:
        return "better", by_error
    return "same", ""
