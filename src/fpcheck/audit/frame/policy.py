"""What is judged and what fails: --range, --atol, --ignore and --fail-on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from fpcheck.reference import BadInput, Format
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.support.numerals import read_float, shortest

AnyNumber = float | str
AnyRange = Sequence[AnyNumber] | None
AnyKinds = str | Iterable[str]

# What becomes of a difference. Only a fault fails.
Standing = Literal["fault", "remark", "ignored", "within-atol"]


class KindOfFault(NamedTuple):
    """`meaning` completes "NAME: ...". Unless it `fails`, it is a remark without --fail-on.

    A kind that `is_fallback` stands for "any other error". It takes no result that an ignored kind
    has explained.
    """

    name: str
    meaning: str
    fails: bool = True
    is_fallback: bool = False


@dataclass(frozen=True, kw_only=True)
class Policy:
    """`range` is None if every input is judged."""

    kinds: Mapping[str, KindOfFault]
    range: tuple[float, float] | None = None
    atol: float = 0.0
    ignored: tuple[str, ...] = ()
    fail_on: tuple[str, ...] = ()

    @classmethod
    def usual(cls, kinds: Iterable[KindOfFault]) -> "Policy":
        return cls(kinds={kind.name: kind for kind in kinds})

    def admits(self, x: Floats) -> Mask:
        """Which inputs are judged. NaN lies in no range."""
        if self.range is None:
            return np.ones(np.shape(x), np.bool_)
        low, high = self.range
        return np.asarray((low <= x) & (x <= high))

    def ordinals(self, fmt: Format) -> tuple[int, int]:
        """Those of the least and the greatest finite input that is judged."""
        least = -fmt.largest if fmt.is_signed else fmt.smallest
        low, high = np.clip(self.range or (-math.inf, math.inf), least, fmt.largest)
        first, last = fmt.round(low, mode="up"), fmt.round(high, mode="down")
        return fmt.ordinal(float(first)), fmt.ordinal(float(last))

    def standing_of(self, kind: str) -> Standing:
        if kind in self.ignored:
            return "ignored"
        if self.kinds[kind].fails or kind in self.fail_on:
            return "fault"
        return "remark"

    def excuses(self, absolute: Floats) -> Mask:
        """Which errors --atol accepts. That of a NaN or ∞ is infinite; a zero's sign has none."""
        return np.asarray((absolute > 0) & (absolute <= self.atol))

    def split(self, kind: str, chosen: Mask, absolute: Floats) -> dict[Standing, Mask]:
        """The chosen differences, all of one kind, by what becomes of them."""
        standing = self.standing_of(kind)
        if standing != "fault" or self.atol == 0:
            return {standing: chosen}
        is_excused = self.excuses(absolute)
        return {"fault": chosen & ~is_excused, "within-atol": chosen & is_excused}

    def assign(self, fits: Mapping[str, Mask]) -> dict[str, Mask]:
        """Give each result the first kind that fits it.

        If that is an ignored kind of fault, and a later one fits too, the result gets that one.
        """
        assigned: dict[str, Mask] = {}
        is_taken = is_hidden = np.zeros(np.broadcast_shapes(*map(np.shape, fits.values())), bool)
        for name, does_fit in fits.items():
            kind = self.kinds[name]
            chosen = does_fit & ~is_taken
            if name in self.ignored:
                if kind.fails:
                    is_hidden = is_hidden | chosen
            elif kind.fails and not kind.is_fallback and is_hidden.any():
                revealed = does_fit & is_hidden
                assigned = {earlier: mask & ~revealed for earlier, mask in assigned.items()}
                is_hidden = is_hidden & ~revealed
                chosen = chosen | revealed
            assigned[name] = chosen
            is_taken = is_taken | chosen
        return assigned

    @property
    def conditions(self) -> dict[str, Any]:
        """The options that were given, as a file stores them."""
        given = {
            "range": self.range and [end.hex() for end in self.range],
            "atol": self.atol,
            "ignore": list(self.ignored),
            "fail_on": list(self.fail_on),
        }
        return {option: value for option, value in given.items() if value}


CONDITIONS_OF_A_POLICY = ("range", "atol", "ignore", "fail_on")


def checked_policy(
    kinds: Iterable[KindOfFault],
    fmt: Format,
    *,
    range: AnyRange = None,
    atol: AnyNumber = 0,
    ignore: AnyKinds = (),
    fail_on: AnyKinds = (),
) -> Policy:
    """`kinds` are all that the audit knows, and `fmt` is the format of its inputs."""
    by_name = Policy.usual(kinds).kinds
    ignored = _checked_kinds("--ignore", ignore, by_name)
    failing = _checked_kinds("--fail-on", fail_on, by_name)
    if clashing := sorted(set(ignored) & set(failing)):
        raise BadInput(f"--ignore and --fail-on both name {', '.join(clashing)}")
    tolerance = _number("--atol", atol)
    if not 0 <= tolerance < math.inf:
        raise BadInput(f"--atol must be a finite number from 0, not {tolerance:g}")
    policy = Policy(
        kinds=by_name,
        range=_checked_range(range),
        atol=tolerance + 0.0,
        ignored=ignored,
        fail_on=tuple(
            name for name in failing if not by_name[name].fails
        ),  # the others fail anyway
    )
    _require_an_input(policy, fmt)
    return policy


def _checked_kinds(option: str, given: AnyKinds, known: Mapping[str, Any]) -> tuple[str, ...]:
    names = {name.strip() for text in _listed(given) for name in str(text).split(",")}
    if unknown := sorted(names - known.keys()):
        close = get_close_matches(unknown[0][:40], known, n=1)
        advice = f": did you mean {close[0]}? It has" if close else "; it has"
        raise BadInput(
            f"{option} {unknown[0]!r:.40} is no kind of this audit{advice} {', '.join(known)}"
        )
    return tuple(sorted(names))


def _listed(given: Any) -> list[Any]:
    """One thing may stand for a list of one, and None for an empty one."""
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def _number(option: str, given: Any) -> float:
    if isinstance(given, Real):
        given = repr(given) if isinstance(given, int) else repr(float(given))
    return read_float(str(given), option)


def _checked_range(given: AnyRange) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = _listed(given)
    if len(ends) != 2:
        raise BadInput(f"--range takes two numbers, LO and HI, not {given!r:.40}")
    low, high = (_number("--range", end) + 0.0 for end in ends)
    if low > high:
        raise BadInput(f"--range needs LO ≤ HI, but {low!r} is above {high!r}")
    if (low, high) == (-math.inf, math.inf):
        return None
    return low, high


def _require_an_input(policy: Policy, fmt: Format) -> None:
    if policy.range is None:
        return
    low, high = policy.range
    if low > fmt.largest or high < -fmt.largest:
        hint = f"its largest is {shortest(fmt, fmt.largest)}"
    elif high < fmt.smallest and not fmt.is_signed:
        hint = f"its least is {shortest(fmt, fmt.smallest)}"
    else:
        first, last = policy.ordinals(fmt)
        if first <= last:
            return
        hint = f"the nearest are {fmt.from_ordinal(last)!r} and {fmt.from_ordinal(first)!r}"
    raise BadInput(f"--range {low!r} {high!r} holds no finite value of {fmt}; {hint}")
