"""What an audit of rows is asked to do, and the requests that it refuses."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fpcheck.audit.frame.policy import Policy
from fpcheck.reference import BadInput, Format, NotCovered
from fpcheck.reference.rows.internals import Internals
from fpcheck.reference.rows.operations import RowOperation

AnyShape = str | Sequence[int]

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
        if self.only_shapes and not self.shapes:
            raise BadInput("--only-shapes needs at least one --shape")
        if not isinstance(self.seed, int) or self.seed < 0:
            raise BadInput(f"--seed must be a whole number from 0, not {self.seed!r:.40}")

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
    """One shape may stand for a list of one."""
    listed: list[Any] = [shapes] if isinstance(shapes, str) else list(shapes)
    if listed and all(isinstance(size, int) for size in listed):
        listed = [listed]
    checked = tuple(dict.fromkeys(_read_shape(shape) for shape in listed))
    if any(shape.length > LONGEST_ROW for shape in checked):
        raise NotCovered(f"--shape is past the limit of {LONGEST_ROW:,} numbers in a row")
    if sum(shape.rows * shape.length for shape in checked) > MOST_NUMBERS:
        raise NotCovered(f"--shape is past the limit of {MOST_NUMBERS:,} numbers in all")
    return checked


def _read_shape(given: AnyShape) -> Shape:
    try:
        if isinstance(given, str):
            sizes = [int(text) for text in re.split("[,x×]", given)]
        else:
            sizes = [operator.index(size) for size in given]
    except (TypeError, ValueError):
        sizes = []
    if len(sizes) != 2 or min(sizes) < 1:
        raise BadInput(f"the shape {given!r:.40} is not ROWS,LENGTH: two whole numbers from 1")
    return Shape(rows=sizes[0], length=sizes[1])
