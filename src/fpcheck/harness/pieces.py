"""The pieces of a long check. A night keeps those that passed, and the next one does the rest."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar


class Pieces:
    """`passed` has the count of each piece that passed before. `keep` is told of each new one."""

    def __init__(
        self,
        passed: Mapping[str, int] | None = None,
        keep: Callable[[str, int], object] = lambda name, count: None,
    ) -> None:
        self._passed, self._keep = passed or {}, keep
        self._names: set[str] = set()

    def run(self, name: str, work: Callable[[], int]) -> int:
        """`Runner.piece`."""
        if name in self._names:  # after a stop, the first would pass for the second
            raise ValueError(f"two pieces of one check are named {name!r}")
        self._names.add(name)
        if name in self._passed:
            return self._passed[name]
        count = work()
        if count > 0:
            self._keep(name, int(count))
        return count


RunPiece = Callable[[str, Callable[[], int]], int]  # as `Pieces.run` does

# A claim has no runner. While one is tried on a whole domain, `require_table` finds this.
COMPARER: ContextVar[RunPiece | None] = ContextVar("comparer", default=None)


@contextmanager
def comparing_in_pieces(pieces: Pieces, case: str) -> Iterator[None]:
    """The pieces within one case are numbered, since a claim may compare the same rows twice."""
    numbers = itertools.count(1)
    token = COMPARER.set(lambda name, work: pieces.run(f"{case}.{next(numbers)}: {name}", work))
    try:
        yield
    finally:
        COMPARER.reset(token)
