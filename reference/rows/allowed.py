"""The results that a sound kernel may give for a row."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import SAFETY, UNIT, Balls, row_maxima
from fpcheck.reference.rows.exact import ExactRows
from fpcheck.reference.rows.internals import Errors, Internals
from fpcheck.reference.rows.norm_errors import norm_errors, norm_may_overflow
from fpcheck.reference.rows.operations import RowOperation
from fpcheck.reference.rows.softmax_errors import softmax_errors, softmax_may_overflow


class Allowed(NamedTuple):
    """Before its last rounding, into `format`, a sound kernel is within `reach` of `exact`."""

    exact: Floats
    reach: Floats
    format: Format

    @property
    def expected(self) -> Floats:
        """The exact results in the format. One that has no place there stays as it is."""
        rounded = self.format.round(self.exact)
        return np.where(np.isnan(rounded), self.exact, rounded)

    @property
    def is_loose(self) -> Mask:
        """Where the reach is above 1, and above every result of the row."""
        sizes = np.where(np.isfinite(self.exact), np.abs(self.exact), 0.0)
        return np.asarray(self.reach > np.maximum(row_maxima(sizes), 1))

    def ends(self, mode: RoundingMode = "nearest-even") -> tuple[Floats, Floats]:
        """The least and the greatest result. A format without ∞ saturates here."""
        fmt = self.format if self.format.has_infinity else self.format.saturating()
        with np.errstate(all="ignore"):
            low, high = self.exact - self.reach, self.exact + self.reach
        return fmt.round(low, mode), fmt.round(high, mode)

    def admits(self, got: Floats, mode: RoundingMode = "nearest-even") -> Mask:
        """Where the reach is infinite, so is the choice, NaN included."""
        low, high = self.ends(mode)
        is_admitted = ((low <= got) & (got <= high)) | (self.reach == np.inf)
        if not self.format.has_infinity:
            may_overflow = np.abs(self.exact) + self.reach > self.format.largest
            is_admitted |= may_overflow & np.isnan(got)
        return np.asarray(is_admitted)


class AllowedRows(NamedTuple):
    values: Allowed
    gradient: Allowed | None


def allowed_rows(operation: RowOperation, exact: ExactRows, internals: Internals) -> AllowedRows:
    errors_of = norm_errors if operation.is_norm else softmax_errors
    with np.errstate(all="ignore"):
        return allowed_within(operation, exact, internals, errors_of(operation, exact, internals))


def allowed_within(
    operation: RowOperation, exact: ExactRows, internals: Internals, errors: Errors
) -> AllowedRows:
    """A masked entry has one right value, and in a softmax one right gradient."""
    is_masked = exact.x == -np.inf
    values = _allowed(exact.values, errors.values, internals.output, is_certain=is_masked)
    if exact.gradient is None or errors.gradient is None:
        return AllowedRows(values=values, gradient=None)
    is_certain = is_masked & (not operation.is_log)
    gradient = _allowed(exact.gradient, errors.gradient, internals.inputs, is_certain=is_certain)
    return AllowedRows(values=values, gradient=gradient)


def _allowed(exact: Balls, error: Floats, fmt: Format, *, is_certain: Mask) -> Allowed:
    """The reach covers the error, the reference's own radius, and the rounding of both ends."""
    reach = (error + exact.radius + UNIT * np.abs(exact.middle)) * SAFETY
    reach[np.isnan(reach)] = np.inf
    reach[is_certain | np.isinf(exact.middle)] = 0.0
    return Allowed(exact=exact.middle, reach=reach, format=fmt)


def may_overflow(
    operation: RowOperation, exact: ExactRows, internals: Internals, *, is_backward: bool
) -> Mask:
    """The rows on which a sound kernel's internals can overflow."""
    with np.errstate(all="ignore"):
        if operation.is_norm:
            return norm_may_overflow(exact, internals, is_backward=is_backward)
        return softmax_may_overflow(exact.x, internals)
