"""What an audit of a matmul is asked to do, and the requests that it refuses."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fpcheck.audit.frame.shapes import AnyShape, check_drawing, read_shapes
from fpcheck.audit.matmul.plan import Scope
from fpcheck.audit.matmul.relations import RELATIONS
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import BadInput, Format, NotCovered
from fpcheck.reference.arithmetic.formats import get_format

MOST_NUMBERS = 2**26  # in one matrix
LONGEST_SUM = 2**22
MOST_EFFORT = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    """`output` and `accumulator` are None where they were not given."""

    format: Format
    output: Format | None
    accumulator: Format | None
    scope: Scope
    required: tuple[str, ...]
    fail_fast: bool


def checked_request(
    format: Any,
    *,
    output: Any,
    accumulator: Any,
    shapes: Iterable[AnyShape],
    only_shapes: bool,
    require: Iterable[str],
    effort: float,
    seed: int,
    fail_fast: bool,
) -> Request:
    given = _checked_shapes(shapes)
    check_drawing(has_shapes=bool(given), only_shapes=only_shapes, seed=seed)
    if not 0 <= effort <= MOST_EFFORT:
        raise BadInput(f"--effort must be a number from 0 to {MOST_EFFORT}, not {effort}")
    return Request(
        format=_signed_format(format),
        output=None if output is None else _signed_format(output),
        accumulator=None if accumulator is None else _signed_format(accumulator),
        scope=Scope(shapes=given, only_shapes=only_shapes, effort=effort, seed=seed),
        required=_checked_relations(require),
        fail_fast=fail_fast,
    )


def _signed_format(name: Any) -> Format:
    return get_format(name).require_signed("a matmul")


def _checked_relations(require: Iterable[str]) -> tuple[str, ...]:
    texts = [require] if isinstance(require, str) else require
    names = [name for text in texts for name in str(text).split(",")]
    for name in names:
        if name not in RELATIONS:
            raise BadInput(f"--require takes {' or '.join(RELATIONS)}, not {name!r:.40}")
    return tuple(names)


def _checked_shapes(shapes: Iterable[AnyShape]) -> tuple[Shape, ...]:
    form = "M,K,N: three whole numbers from 1, for an M×K matrix times a K×N one"
    listed = read_shapes(shapes, dimensions=3, form=form)
    return tuple(_within_limits(Shape(*sizes)) for sizes in listed)


def _within_limits(shape: Shape) -> Shape:
    if shape.largest_matrix > MOST_NUMBERS:
        side = math.isqrt(MOST_NUMBERS)
        raise NotCovered(
            f"the shape {shape!s:.60} is past the limit of {MOST_NUMBERS:,} numbers "
            f"({side}×{side}) in one matrix"
        )
    if max(shape) > LONGEST_SUM:
        raise NotCovered(f"the shape {shape} is past the limit of {LONGEST_SUM:,} for one size")
    return shape
