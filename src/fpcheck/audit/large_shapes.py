"""The large matrices that audits try, where a grid, an index or a second kernel may give out."""

import math
import time
from collections.abc import Callable

from fpcheck.audit.kernel import LayoutRefused
from fpcheck.targets.isolation import UserCodeFailed

Matrix = tuple[int, int]  # rows and width

# Past 2^16 rows, past 2^16 columns, and past 2^22 numbers in rows of a model's width.
_TALL, _WIDE, _BATCH = (65_539, 8), (3, 65_568), (1_027, 4_096)
_PARTS = 16


def large_shapes(*, has_wide: bool = True) -> list[Matrix]:
    return [_TALL, _WIDE, _BATCH] if has_wide else [_TALL, _BATCH]


def require_time_for(shape: Matrix, run: Callable[[Matrix], object], seconds: float) -> None:
    """Time the kernel on a few of the rows, so that a slow one is not taken to hang.

    Raises `LayoutRefused` if all rows would take more than half of the `seconds` for one call.
    """
    rows, width = shape
    few = math.ceil(rows / _PARTS)
    started = time.monotonic()
    run((few, width))
    expected = (time.monotonic() - started) * rows / few
    if expected > seconds / 2:
        message = f"would take about {expected:.2g} s; a longer --timeout lets it try"
        raise LayoutRefused(UserCodeFailed("hung", message))
