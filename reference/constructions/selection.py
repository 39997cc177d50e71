"""Which construction serves an activation, and the bounds that follow from that choice."""

from collections.abc import Callable

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.flat_tail.construction import FlatTail
from fpcheck.reference.constructions.latched.construction import Latched
from fpcheck.reference.constructions.protocol import Construction
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.reference.errors import NotCovered

CONSTRUCTIONS: tuple[Construction, ...] = (FlatTail(), Latched())  # in order of preference


def _first_that_meets(requirement: Callable[[Construction], None]) -> Construction:
    """The first construction that `requirement` does not refuse, or else every reason."""
    refusals = []
    for construction in CONSTRUCTIONS:
        try:
            requirement(construction)
        except NotCovered as refusal:
            refusals.append(refusal)
        else:
            return construction
    first = refusals[0]
    later_reasons = [refusal.reason for refusal in refusals if refusal.reason != first.reason]
    more = "".join(f", and {reason}" for reason in later_reasons)
    raise NotCovered(f"{first}{more}", reason=first.reason + more)


def require_covered_format(fmt: Format) -> None:
    """Raise `NotCovered` if no construction works in this format."""
    _first_that_meets(lambda construction: construction.require_format(fmt))


def construction_for(activation: RoundedActivation) -> Construction:
    """The first construction that covers the activation. Raises `NotCovered` if none does."""
    return _first_that_meets(lambda construction: construction.require_activation(activation))


def is_covered(activation: RoundedActivation) -> bool:
    """Whether some construction covers the activation."""
    try:
        construction_for(activation)
    except NotCovered:
        return False
    return True


def is_latched(activation: RoundedActivation) -> bool:
    """Whether the construction that covers the activation is the one that needs no flat tail."""
    return is_covered(activation) and isinstance(construction_for(activation), Latched)


def input_bound(activation: RoundedActivation) -> float:
    """Mσ, the largest |x|: the theorems' bound, or less if the construction needs that."""
    if not is_covered(activation):
        return stated_input_bound(activation)
    return construction_for(activation).input_bound(activation)


def upstream_bound(activation: RoundedActivation) -> float:
    """Hσ, the largest |h|: the theorems' bound, or less if the construction needs that."""
    if not is_covered(activation):
        return stated_upstream_bound(activation)
    return construction_for(activation).upstream_bound(activation)


def value_limit(activation: RoundedActivation, largest_upstream: float) -> float:
    """The largest |f| that the builders take, beside upstream gradients up to that size."""
    return construction_for(activation).value_limit(activation, float(largest_upstream))


def describe_limits() -> list[str]:
    """For each construction, where it falls short of the theorems' ranges."""
    return [construction.describe_limits() for construction in CONSTRUCTIONS]
