"""The latched construction, as the rest of the program sees it."""

from typing import NoReturn

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.latched import builders
from fpcheck.reference.constructions.latched.plans import plan_for
from fpcheck.reference.constructions.protocol import MAX_DEPTH, DepthRange, Request, refuse
from fpcheck.reference.constructions.ranges import require_format
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

_NO_THEOREM_3_2 = "Theorem 3.2 is built only for a σ that rises from a flat tail"


class Latched:
    """A `Construction` of Theorem 3.1 that needs no flat tail.

    Its networks need sums taken from left to right, with every operation rounded. Their values and
    gradients are 0 at every input that is not in the table.
    """

    def require_format(self, fmt: Format) -> None:
        require_format(fmt)

    def require_activation(self, activation: RoundedActivation) -> None:
        plan_for(activation)

    def require_several_losses(self, activation: RoundedActivation) -> NoReturn:
        refuse(activation, _NO_THEOREM_3_2)

    def input_bound(self, activation: RoundedActivation) -> float:
        return plan_for(activation).input_bound

    def upstream_bound(self, activation: RoundedActivation) -> float:
        return plan_for(activation).upstream_bound

    def value_limit(self, activation: RoundedActivation, largest_upstream: float) -> float:
        return plan_for(activation).values.limit(largest_upstream)

    def describe_limits(self) -> str:
        return (
            "Limit: with no flat tail, only Theorem 3.1 is built, from depth "
            f"{builders.DEPTH} and on narrower ranges, which `fpcheck audit` prints."
        )

    def depths(self, request: Request) -> DepthRange:
        if request.has_several_losses:
            reason = f"the table has several sizes of h at one x, and {_NO_THEOREM_3_2}"
            refuse(request.table.activation, reason)
        return DepthRange(least=builders.DEPTH, full=builders.DEPTH, most=MAX_DEPTH)

    def build(self, request: Request, depth: int, progress: Progress | None) -> Network:
        return builders.build(request, depth, progress)
