"""How a step of the proof fails: with a claim, and the tables on which it may matter."""

from collections.abc import Mapping, Sequence

# What each number may be. A row has the numbers z, f, h and g.
Region = Mapping[str, Sequence[float]]


class Broken(Exception):
    """A claim of the proof is false for tables that have these rows.

    A number that a row does not name may be anything. `bounds` are the choices for max|h|.
    """

    def __init__(
        self, claim: str, rows: Sequence[Region] = (), bounds: Sequence[float] = ()
    ) -> None:
        super().__init__(claim)
        self.rows = rows
        self.bounds = bounds


class Malformed(Exception):
    """The builder has emitted something that is no fragment of the expected kind."""


def broken_in(region: Region, claim: str, *other_rows: Region) -> Broken:
    """A claim that fails on one row. The region may also name the `bound`."""
    row = {name: values for name, values in region.items() if name != "bound"}
    return Broken(claim, [row, *other_rows], region.get("bound", ()))


def failure_text(error: Exception) -> str:
    if isinstance(error, Malformed):
        return str(error)
    return f"the builder raises {type(error).__name__}: {error}"
