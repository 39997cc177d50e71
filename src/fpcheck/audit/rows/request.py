"""What an audit of rows is asked to do, and the requests that it refuses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.frame.shapes import AnyShape, check_drawing, read_shapes
from fpcheck.reference import Format, NotCovered
from fpcheck.reference.rows.internals import Internals
from fpcheck.reference.rows.operations import RowOperation

LONGEST_ROW = 2**20
MOST_NUMBERS = 2**24  # in all the given shapes together


class Shape(NamedTuple):
    rows: int
    length: int

    def __str__(self) -> str:
        return f"{self.rows}×{self.length}"


@dataclass(frozen=True, kw_only=True)
class Request:
    operation: RowOperation
    internals: Internals
    policy: Policy
    shapes: tuple[Shape, ...]
    only_shapes: bool
    seed: int

    def __post_init__(self) -> None:
        check_drawing(has_shapes=bool(self.shapes), only_shapes=self.only_shapes, seed=self.seed)

    @property
    def format(self) -> Format:
        return self.internals.inputs

    @property
    def output(self) -> Format:
        return self.internals.output

    @property
    def conditions(self) -> dict[str, Any]:
        """What a baseline must share with this audit."""
        return {
            "operation": str(self.operation),
            "format": self.format.name,
            "output": self.output.name,
            "shapes": [list(shape) for shape in self.shapes],
            "only_shapes": self.only_shapes,
            "seed": self.seed,
        }


def checked_shapes(shapes: Iterable[AnyShape]) -> tuple[Shape, ...]:
    listed = read_shapes(shapes, dimensions=2, form="ROWS,LENGTH: two whole numbers from 1")
    checked = tuple(Shape(*sizes) for sizes in listed)
    if any(shape.length > LONGEST_ROW for shape in checked):
        raise NotCovered(f"--shape is past the limit of {LONGEST_ROW:,} numbers in a row")
    if sum(shape.rows * shape.length for shape in checked) > MOST_NUMBERS:
        raise NotCovered(f"--shape is past the limit of {MOST_NUMBERS:,} numbers in all")
    return checked
