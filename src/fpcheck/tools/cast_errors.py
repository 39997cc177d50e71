"""How much an array of numbers changes when it is cast to a format."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats


class CastError(NamedTuple):
    """The rounding error of a cast: four counts, and the two largest errors. Not an exception."""

    numbers: int
    changed: int
    subnormal: int
    underflow: int
    worst_error: float
    worst_relative_error: float

    def describe(self) -> str:
        if not self.changed:
            return f"all {self.numbers:,} are stored exactly"
        return (
            f"{self.changed:,} of {self.numbers:,} changed, by at most {self.worst_error:.3g} "
            f"(relative {self.worst_relative_error:.3g}); {self.subnormal:,} are subnormal and "
            f"{self.underflow:,} underflow to 0"
        )


def cast_error(numbers: Floats, fmt: Format) -> CastError:
    """The error of rounding `numbers` into `fmt`. They must be finite, and must not overflow."""
    nonzero = numbers[numbers != 0]
    rounded = fmt.round(nonzero)
    errors = np.abs(rounded - nonzero)
    is_subnormal = (rounded != 0) & (np.abs(rounded) < 2.0**fmt.emin)
    return CastError(
        numbers=numbers.size,
        changed=int(np.count_nonzero(errors)),
        subnormal=int(np.count_nonzero(is_subnormal)),
        underflow=int(np.count_nonzero(rounded == 0)),
        worst_error=float(errors.max(initial=0)),
        worst_relative_error=float((errors / np.abs(nonzero)).max(initial=0)),
    )
