"""The kinds of difference between a kernel and an activation."""

from enum import IntEnum

from fpcheck.audit.frame.policy import KindOfFault


class Kind(IntEnum):
    """The kinds of difference, in the order of `Audit.faults`. Those from `KINK` on are remarks."""

    NAN = 1
    OVERFLOW = 2
    WRONG_SIGN = 3
    LOST_TAIL = 4
    FLUSHED_SUBNORMAL = 5
    OUT_OF_RANGE = 6
    NOT_MONOTONE = 7
    NOT_REPEATABLE = 8
    DEPENDS_ON_UPSTREAM = 9
    DEPENDS_ON_LAYOUT = 10
    BEYOND_MAX_ULPS = 11
    KINK = 12
    SIGN_OF_ZERO = 13
    LAST_BIT = 14
    NON_FINITE_INPUT = 15

    @property
    def label(self) -> str:
        """Its name in `Fault.kind`, in output and in files."""
        return self.name.lower().replace("_", "-")

    @property
    def fails(self) -> bool:
        return self < Kind.KINK


# These are differences between two calls of the kernel, whatever the correct result is.
INCONSISTENCIES = (Kind.NOT_REPEATABLE, Kind.DEPENDS_ON_UPSTREAM, Kind.DEPENDS_ON_LAYOUT)
KINDS_BY_LABEL = {kind.label: kind for kind in Kind}

# The kinds whose names do not explain themselves.
_MEANINGS = {
    Kind.LOST_TAIL: "the kernel reaches the function's limit too soon, and stays there",
    Kind.FLUSHED_SUBNORMAL: "subnormal inputs are read as 0, or subnormal results are set to 0",
    Kind.OUT_OF_RANGE: "the result is beyond a limit that the function never passes",
    Kind.DEPENDS_ON_UPSTREAM: "an upstream gradient of -1 does not give minus the gradient for 1",
    Kind.DEPENDS_ON_LAYOUT: "the result changes with the array's shape or place in memory, or jit",
    Kind.BEYOND_MAX_ULPS: "the error is above --max-ulps, for no cause that the audit can name",
    Kind.KINK: "at a corner of σ, the slope is another one between the left and the right slope",
    Kind.LAST_BIT: "the error is within --max-ulps",
    Kind.NON_FINITE_INPUT: "the result at ±∞ is not the function's limit, or NaN does not give NaN",
}

KINDS_OF_FAULT = [
    KindOfFault(
        name=kind.label,
        meaning=_MEANINGS.get(kind, ""),
        fails=kind.fails,
        is_fallback=kind == Kind.BEYOND_MAX_ULPS,
    )
    for kind in Kind
]
