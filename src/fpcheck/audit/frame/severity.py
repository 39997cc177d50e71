"""How much an error matters, from its absolute size, its relative size and where it lies."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats

LARGEST_ORDINARY_INPUT = 2.0**16  # so every input in float16 is ordinary
# Without these two, a coarse format would excuse errors that a model can tell.
_MOST_NEGLIGIBLE = 2.0**-16
_ALWAYS_LARGE = 2.0**-10


class Severity(IntEnum):
    NEGLIGIBLE = 0
    MINOR = 1
    MODERATE = 2
    GRAVE = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class Limits(NamedTuple):
    """An error is negligible up to the first, and large if it reaches both of the others."""

    negligible: float
    large_absolute: float
    large_relative: float


def limits_for(fmt: Format) -> Limits:
    unit_roundoff = 2.0 ** -(fmt.mantissa_bits + 1)
    half_the_digits = math.sqrt(unit_roundoff)
    return Limits(
        negligible=min(unit_roundoff**2, _MOST_NEGLIGIBLE),
        large_absolute=min(half_the_digits, _ALWAYS_LARGE),
        large_relative=half_the_digits,
    )


@dataclass(frozen=True, kw_only=True)
class Size:
    """The gravest of some errors, and the largest absolute and relative size among them.

    `gravest` is the largest absolute error of that severity. A minor error in a huge result may be
    larger.
    """

    severity: Severity
    gravest: float
    absolute: float
    relative: float

    @property
    def rank(self) -> tuple[int, float]:
        """To sort by: the gravest comes first, and of those the largest."""
        return -self.severity, -self.gravest

    def merged(self, other: "Size") -> "Size":
        graver = min(self, other, key=lambda size: size.rank)
        return Size(
            severity=graver.severity,
            gravest=graver.gravest,
            absolute=max(self.absolute, other.absolute),
            relative=max(self.relative, other.relative),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity.label,
            "absolute": finite_or_none(self.absolute),
            "relative": finite_or_none(self.relative),
        }


NO_ERROR = Size(severity=Severity.NEGLIGIBLE, gravest=0.0, absolute=0.0, relative=0.0)


def whole_or_none(ulps: float) -> int | None:
    return int(ulps) if math.isfinite(ulps) else None


def finite_or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


def absolute_errors(got: Floats, expected: Floats) -> Floats:
    """|got - expected|, and ∞ where they differ and either is NaN or infinite."""
    with np.errstate(all="ignore"):
        errors = np.abs(got - expected)
    agree = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.select([agree, np.isnan(errors)], [0.0, np.inf], default=errors)


def magnitudes_of(*inputs: Floats) -> Floats:
    """The size of the largest input behind each result. Masks hold -∞, so that counts as 0."""
    sizes = [np.where(np.isfinite(x), np.abs(x), 0.0) for x in inputs]
    return np.asarray(np.max(sizes, axis=0))


class Grades(NamedTuple):
    """The `Severity` of each error, with its sizes."""

    severity: NDArray[np.int64]
    absolute: Floats
    relative: Floats

    def size(self) -> Size:
        severity = Severity(int(self.severity.max()))
        return Size(
            severity=severity,
            gravest=float(self.absolute[self.severity == severity].max()),
            absolute=float(self.absolute.max()),
            relative=float(self.relative.max()),
        )

    def gravest(self, x: Floats) -> int:
        """Where the gravest error is. Of those, it is the largest, and then the one nearest ±1."""
        candidates = np.flatnonzero(self.severity == self.severity.max())
        errors = self.absolute[candidates]
        candidates = candidates[errors == errors.max()]
        return int(candidates[binades_from_one(x[candidates]).argmin()])


def binades_from_one(x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(np.log2(np.abs(x))), nan=np.inf, posinf=np.inf))


def grade(fmt: Format, *, absolute: Floats, expected: Floats, magnitudes: Floats) -> Grades:
    """`fmt` is that of the results. `magnitudes` are the sizes of the inputs."""
    limits = limits_for(fmt)
    with np.errstate(all="ignore"):
        relative = absolute / np.abs(expected)
    relative = np.select([absolute == 0, np.isnan(relative)], [0.0, np.inf], default=relative)
    is_large = (absolute >= limits.large_absolute) & (relative >= limits.large_relative)
    is_ordinary = magnitudes <= LARGEST_ORDINARY_INPUT
    severity = np.select(
        [absolute <= limits.negligible, is_large & is_ordinary, is_large],
        [Severity.NEGLIGIBLE, Severity.GRAVE, Severity.MODERATE],
        default=Severity.MINOR,
    )
    return Grades(severity=severity, absolute=absolute, relative=relative)
