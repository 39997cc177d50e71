"""A test as a night plans it, and as it runs it. The plugin imports this, so it imports little."""

import math
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import NamedTuple

CHECK_ATTRIBUTE = "fpcheck_declaration"  # where `@for_all` and `@check` leave theirs on a function


class JobKind(StrEnum):
    REPLAY = "replay"  # of a saved case: first, and in every shard
    ONCE = "once"  # a proof or a whole domain
    FUZZ = "fuzz"  # in every round, with a fresh seed


class Job(NamedTuple):
    """One test. `test` is its name in reports, and the same on every machine.

    `group` is as in "theorems". `seconds` is a guess, and 0 if it is quick. `statement` is
    the id of its results, where that is known before it runs.
    """

    test: str
    group: str
    kind: JobKind
    seconds: float = 0
    cross_check: bool = False
    statement: str | None = None


class Task(NamedTuple):
    """How a night runs a test this time. `deadline` is on the clock of `time.monotonic`.

    With `steers`, Hypothesis aims at rounding events. A failure among `known_bugs` is not shrunk.
    `passed_pieces` and `keep_piece` are the arguments of `Pieces`.
    """

    seed: int
    effort: float = 1.0
    steers: bool = False
    known_bugs: Collection[str] = ()
    deadline: float = math.inf
    passed_pieces: Mapping[str, int] | None = None
    keep_piece: Callable[[str, int], object] = lambda name, count: None
