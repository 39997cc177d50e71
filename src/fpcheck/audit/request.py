"""What an audit is asked to do, and the requests that it refuses."""

from dataclasses import dataclass
from typing import Any

from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import (
    MAX_SWEPT_BITS,
    WHOLE_SWEEP,
    Shard,
    is_exhaustible,
    non_finite_inputs,
    surveys_every_input,
    sweep_starts,
)
from fpcheck.audit.kinds import Kind
from fpcheck.reference import BadInput, Format, NotCovered, RoundedActivation


@dataclass(frozen=True, kw_only=True)
class Request:
    """`shard` is the part of all inputs to sweep, or None if there is no sweep."""

    activation: RoundedActivation
    max_ulps: float
    policy: Policy
    shard: Shard | None
    restarts: bool  # whether a sweep passes over the state that an interrupted one left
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
            **self.policy.conditions,
        }


def checked_request(
    activation: RoundedActivation,
    *,
    max_ulps: float,
    policy: Policy,
    sweep: tuple[int, int] | None,
    restarts: bool,
    checks_theory: bool,
    has_kernel: bool,
    wants_table: bool,
) -> Request:
    fmt = activation.format
    if not 0 <= max_ulps < 2**63:
        raise BadInput(f"--max-ulps must be a number from 0 to 2^63, not {max_ulps}")
    if wants_table and not is_exhaustible(fmt):
        raise NotCovered(f"tables stop at 16 bits; {fmt} is wider")
    _require_effect(fmt, policy, has_kernel)

    if restarts and sweep is None:
        raise BadInput("--restart needs a --sweep to start afresh")
    shard = None
    if sweep is not None:
        shard = Shard(*sweep)
        _require_sweepable(fmt, policy, shard, has_kernel)
    if surveys_every_input(fmt, policy):
        shard = None
    return Request(
        activation=activation,
        max_ulps=max_ulps,
        policy=policy,
        shard=shard,
        restarts=restarts,
        checks_theory=checks_theory,
    )


def _require_effect(fmt: Format, policy: Policy, has_kernel: bool) -> None:
    """An option that could check nothing must not seem to have passed."""
    if not has_kernel and (policy.atol or policy.ignored or policy.fail_on):
        raise BadInput("--atol, --ignore and --fail-on need an --implementation to judge")
    kind = Kind.NON_FINITE_INPUT.label
    if kind in policy.fail_on and not len(non_finite_inputs(fmt, policy)):
        scope = fmt if policy.range is None else f"this --range of {fmt}"
        raise BadInput(f"--fail-on {kind} has nothing to check, as {scope} has no ∞ or NaN")


def _require_sweepable(fmt: Format, policy: Policy, shard: Shard, has_kernel: bool) -> None:
    if not has_kernel:
        raise BadInput("a sweep needs an --implementation to compare")
    if fmt.bits > MAX_SWEPT_BITS:
        raise NotCovered(f"sweeps stop at {MAX_SWEPT_BITS} bits; {fmt} is wider")
    blocks = len(sweep_starts(fmt, policy, WHOLE_SWEEP))
    if not 1 <= shard.number <= shard.total <= blocks:
        scope = fmt if policy.range is None else "this --range"
        raise BadInput(f"a shard I/N of {scope} needs 1 ≤ I ≤ N ≤ {blocks:,}")
