"""The large matrices that audits try, where a grid, an index or a second kernel may give out."""

import math
import time
from collections.abc import Callable

from fpcheck.audit.kernel import HeldKernel, LayoutRefused
from fpcheck.targets.isolation import UserCodeFailed

Matrix = tuple[int, int]  # rows and width

# Past 2^16 rows, past 2^16 columns, and past 2^22 numbers in rows of a model's width.
_TALL, _WIDE, _BATCH = (65_539, 8), (3, 65_568), (1_027, 4_096)
_PARTS = 16


def large_shapes(*, has_wide: bool = True) -> list[Matrix]:
    return [_TALL, _WIDE, _BATCH] if has_wide else [_TALL, _BATCH]


def require_time_for(shape: Matrix, run: Callable[[Matrix], object], kernel: HeldKernel) -> None:
    """Time the kernel on a few of the rows, so that a slow one is not taken to hang.

    Raises `LayoutRefused` if all rows would take more than half of the time limit for one call.
    """
    if kernel.framework == "jax":  # whose time goes into compiling
        return
    rows, width = shape
    few = math.ceil(rows / _PARTS)
    started = time.monotonic()
    run((few, width))
    expected = (time.monotonic() - started) * rows / few
    if expected > kernel.seconds / 2:
        message = f"would take about {expected:.2g} s; a longer --timeout lets it try"
        raise LayoutRefused(UserCodeFailed("hung", message))
