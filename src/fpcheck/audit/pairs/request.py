"""What an audit of two inputs is asked to do, and the requests that it refuses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import Shard, with_both_zeros
from fpcheck.reference import BadInput, Format, FpcheckError, NotCovered
from fpcheck.reference.activations.allowances import MAX_ULPS
from fpcheck.reference.activations.clamped_products import as_clamped_product
from fpcheck.reference.activations.functions import RealFunction, get_function, takes_two_inputs
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.names import find_definition

MOST_SWEPT_VALUES = 2**16  # of each input
_MOST_LISTED_VALUES = 2**10  # of each input, for which every audit tries every pair
_BITS_OF_A_WORKING_FORMAT = 16  # no kernel keeps an intermediate in fewer, unless it returns fewer


@dataclass(frozen=True, kw_only=True)
class Request:
    """`factor_format` is None unless the function is a product, or a clamp of one.

    `shard` is None without a sweep.
    """

    function: RealFunction
    format: Format
    output: Format
    factor_format: Format | None
    max_ulps: int
    policy: Policy
    shard: Shard | None
    restarts: bool  # whether a sweep passes over the state that an interrupted one left

    @property
    def value_count(self) -> int:
        return _value_count(self.format, self.policy)

    @property
    def is_exhaustive(self) -> bool:
        """Whether the survey has every pair."""
        return self.value_count <= _MOST_LISTED_VALUES

    @property
    def can_sweep(self) -> bool:
        return self.value_count <= MOST_SWEPT_VALUES

    @cached_property
    def every_value(self) -> Floats:
        """The finite values that are judged, ascending. Ask only if it `can_sweep`."""
        first, last = self.policy.ordinals(self.format)
        return with_both_zeros(self.format, self.format.from_ordinals(np.arange(first, last + 1)))

    @property
    def conditions(self) -> dict[str, Any]:
        """What two audits must share for one to be the other's baseline."""
        return {
            "formula": self.function.definition.formula,
            "format": self.format.name,
            "output": self.output.name,
            "factor_format": self.factor_format and self.factor_format.name,
            "max_ulps": self.max_ulps,
            "sweep": None if self.shard is None else str(self.shard),
        }


def has_two_inputs(formula: str | Callable[..., Any]) -> bool:
    """What is no formula at all is left to the audit of an activation, which says why."""
    try:
        definition = find_definition(formula)
        if isinstance(definition, str):
            return get_function(definition).has_y
    except FpcheckError:
        return False
    return callable(definition) and takes_two_inputs(definition)


def _value_count(fmt: Format, policy: Policy) -> int:
    first, last = policy.ordinals(fmt)
    has_both_zeros = fmt.has_negative_zero and first <= 0 <= last
    return last - first + (2 if has_both_zeros else 1)


def whole_ulps(max_ulps: object) -> int:
    if not isinstance(max_ulps, Real) or not 0 <= float(max_ulps) <= MAX_ULPS:
        raise BadInput(f"--max-ulps must be a number from 0 to 2^50, not {max_ulps!r:.40}")
    return math.floor(float(max_ulps))


def checked_function(formula: str | Callable[..., Any]) -> RealFunction:
    function = get_function(find_definition(formula))
    if not function.has_y:
        raise BadInput(f"{function.name} has no second input, y; `audit` takes it as an activation")
    return function


def checked_factor_format(
    name: str | Format | None, function: RealFunction, fmt: Format, output: Format
) -> Format | None:
    if function.factors is None and as_clamped_product(function) is None:
        if name is not None:
            raise BadInput(
                f"--factor-format needs a product g(x)*h(y), and {function.name} is none"
            )
        return None
    if name is not None:
        return get_format(name).require_signed("a factor")
    if fmt.bits < _BITS_OF_A_WORKING_FORMAT and output.mantissa_bits > fmt.mantissa_bits:
        return output
    return fmt


def checked_shard(sweep: tuple[int, int] | None, fmt: Format, policy: Policy) -> Shard | None:
    if sweep is None:
        return None
    shard, count = Shard(*sweep), _value_count(fmt, policy)
    if count > MOST_SWEPT_VALUES:
        raise NotCovered(
            f"a sweep of pairs stops at {MOST_SWEPT_VALUES:,} values of each input, as in 16 bits; "
            f"this one has {count:,}, so narrow it with --range"
        )
    if not 1 <= shard.number <= shard.total <= count:
        raise BadInput(f"a shard I/N of this sweep needs 1 ≤ I ≤ N ≤ {count:,}")
    return None if count <= _MOST_LISTED_VALUES else shard
