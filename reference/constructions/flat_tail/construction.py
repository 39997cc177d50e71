"""The flat-tail construction, as the rest of the program sees it."""

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.flat_tail import builders, selectors, support, values
from fpcheck.reference.constructions.protocol import DepthRange, Request
from fpcheck.reference.constructions.ranges import require_format
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network


class FlatTail:
    """A `Construction` for activations that become exactly constant toward one end.

    Its networks need sums taken from left to right, with every operation rounded. From the full
    depth on, their values and gradients are 0 at every input that is not in the table.
    """

    def require_format(self, fmt: Format) -> None:
        require_format(fmt)

    def require_activation(self, activation: RoundedActivation) -> None:
        support.operating_points(activation)

    def require_several_losses(self, activation: RoundedActivation) -> None:
        points = support.operating_points(activation)
        selectors.require_wire(points, self.upstream_bound(activation))

    def input_bound(self, activation: RoundedActivation) -> float:
        return support.operating_points(activation).input_bound

    def upstream_bound(self, activation: RoundedActivation) -> float:
        return support.supported_upstream_bound(activation)

    def value_limit(self, activation: RoundedActivation, largest_upstream: float) -> float:
        return builders.value_limit(support.operating_points(activation), largest_upstream)

    def describe_limits(self) -> str:
        return (
            f"Limit: a value takes at most {values.MAX_VALUE_TERMS:,} output units. For sigmoid "
            "and tanh with more than 12 mantissa bits, that caps |f|·max|h| at about 2,048 times "
            "the largest float."
        )

    def depths(self, request: Request) -> DepthRange:
        return builders.depths(request)

    def build(self, request: Request, depth: int, progress: Progress | None) -> Network:
        return builders.build(request, depth, progress)
