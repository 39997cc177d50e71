"""Reading `--shape`, and checking the options that go with it."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

from fpcheck.reference import BadInput

AnyShape = str | Sequence[int]


def read_shapes(shapes: Iterable[AnyShape], *, dimensions: int, form: str) -> list[tuple[int, ...]]:
    """The distinct shapes. One may stand for a list of one. `form` says how to write one."""
    listed: list[Any] = [shapes] if isinstance(shapes, str) else list(shapes)
    if listed and all(isinstance(size, int) for size in listed):
        listed = [listed]
    return list(dict.fromkeys(_read_shape(shape, dimensions, form) for shape in listed))


def _read_shape(given: AnyShape, dimensions: int, form: str) -> tuple[int, ...]:
    try:
        if isinstance(given, str):
            sizes = [int(text) for text in re.split("[,x×]", given)]
        else:
            sizes = [operator.index(size) for size in given]
    except (TypeError, ValueError):
        sizes = []
    if len(sizes) != dimensions or min(sizes) < 1:
        raise BadInput(f"the shape {given!r:.40} is not {form}")
    return tuple(sizes)


def check_drawing(*, has_shapes: bool, only_shapes: bool, seed: object) -> None:
    if only_shapes and not has_shapes:
        raise BadInput("--only-shapes needs at least one --shape")
    if not isinstance(seed, int) or seed < 0:
        raise BadInput(f"--seed must be a whole number from 0, not {seed!r:.40}")
