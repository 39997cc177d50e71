"""What an audit is asked to do, and the requests that it refuses."""

from dataclasses import dataclass
from typing import Any

from fpcheck.audit.inputs import MAX_SWEPT_BITS, WHOLE_SWEEP, Shard, is_exhaustible, sweep_starts
from fpcheck.reference import BadInput, Format, NotCovered, RoundedActivation


@dataclass(frozen=True, kw_only=True)
class Request:
    """`shard` is the part of all inputs to sweep, or None if there is no sweep."""

    activation: RoundedActivation
    max_ulps: float
    shard: Shard | None
    checks_theory: bool

    @property
    def format(self) -> Format:
        return self.activation.format

    @property
    def conditions(self) -> dict[str, Any]:
        """What two audits must share for one to be the other's baseline."""
        return {
            "formula": self.activation.definition.formula,
            "format": self.format.name,
            "max_ulps": self.max_ulps,
            "sweep": None if self.shard is None else str(self.shard),
        }


def checked_request(
    activation: RoundedActivation,
    *,
    max_ulps: float,
    sweep: tuple[int, int] | None,
    checks_theory: bool,
    has_kernel: bool,
    wants_table: bool,
) -> Request:
    fmt = activation.format
    if not 0 <= max_ulps < 2**63:
        raise BadInput(f"--max-ulps must be a number from 0 to 2^63, not {max_ulps}")
    if wants_table and not is_exhaustible(fmt):
        raise NotCovered(f"tables stop at 16 bits; {fmt} is wider")

    shard = None
    if sweep is not None:
        shard = Shard(*sweep)
        _require_sweepable(fmt, shard, has_kernel)
    if is_exhaustible(fmt):  # the survey has every input already
        shard = None
    return Request(
        activation=activation, max_ulps=max_ulps, shard=shard, checks_theory=checks_theory
    )


def _require_sweepable(fmt: Format, shard: Shard, has_kernel: bool) -> None:
    if not has_kernel:
        raise BadInput("a sweep needs an --implementation to compare")
    if fmt.bits > MAX_SWEPT_BITS:
        raise NotCovered(f"sweeps stop at {MAX_SWEPT_BITS} bits; {fmt} is wider")
    blocks = len(sweep_starts(fmt, WHOLE_SWEEP))
    if not 1 <= shard.number <= shard.total <= blocks:
        raise BadInput(f"a shard I/N of {fmt} needs 1 ≤ I ≤ N ≤ {blocks:,}")
