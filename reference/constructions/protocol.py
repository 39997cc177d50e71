"""What a construction must offer. A construction is one way to build the theorems' networks.

To add one, write a class with the members of `Construction`. List it in `selection.CONSTRUCTIONS`
to have it chosen for the activations that it covers, or pass it to `builders.build_with`.
"""

from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Protocol

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.target_table import TargetTable
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

MAX_DEPTH = 2**14
MAX_UNITS = 2**25


@dataclass(frozen=True, kw_only=True)
class Request:
    """What one network must do. Where it is not asked for values, or gradients, they must be 0."""

    table: TargetTable
    values: bool  # whether to realise the table's f
    gradients: bool  # whether to realise the table's g
    largest_upstream: float  # the network must be right under upstream gradients up to this size

    @property
    def has_several_losses(self) -> bool:
        """Whether it asks for the gradients of several sizes of h at one x: Theorem 3.2."""
        return self.gradients and self.table.has_several_losses


class DepthRange(NamedTuple):
    """The depths at which a construction may meet one request."""

    least: int  # from here on it is worth a try, but it may refuse or promise less
    full: int  # from here on depth is no obstacle; this is the default
    most: int


class Construction(Protocol):
    """Each method raises `NotCovered`, with a `reason`, for what is beyond the construction."""

    def require_format(self, fmt: Format) -> None:
        """Refuse a format in which no activation is covered."""

    def require_activation(self, activation: RoundedActivation) -> None:
        """Refuse unless Theorem 3.1 can be built for this activation in its format."""

    def require_several_losses(self, activation: RoundedActivation) -> None:
        """Refuse unless Theorem 3.2 can be built too, for every h up to `upstream_bound`."""

    def input_bound(self, activation: RoundedActivation) -> float:
        """The largest |x| that it takes. That is at most `ranges.stated_input_bound`."""

    def upstream_bound(self, activation: RoundedActivation) -> float:
        """The largest |h| that it takes. That is at most `ranges.stated_upstream_bound`."""

    def value_limit(self, activation: RoundedActivation, largest_upstream: float) -> float:
        """The largest |f| that it takes, beside upstream gradients up to that size."""

    def describe_limits(self) -> str:
        """Sentences for a report, on where it falls short of the theorems' ranges."""

    def depths(self, request: Request) -> DepthRange:
        """The depths for this request. They may depend on the numbers in its table."""

    def build(self, request: Request, depth: int, progress: Progress | None) -> Network:
        """A network of exactly that depth, which is within `depths(request)`.

        Equal requests give equal networks. `progress` is told of each row that is done.
        """


class Refusal(NamedTuple):
    """The text of a `NotCovered`. Caching the exception itself would keep its frames alive."""

    message: str
    reason: str


def require_size(estimate: int) -> None:
    """Refuse a network that could take too many units, before it is built."""
    if estimate > MAX_UNITS:
        raise NotCovered(f"the network could take {estimate:,} units; the limit is {MAX_UNITS:,}")


def refuse(activation: RoundedActivation, reason: str) -> NoReturn:
    """Say that a construction does not cover an activation, and why."""
    raise NotCovered(
        f"the construction does not cover {activation.name} in {activation.format}: {reason}",
        reason=reason,
    )
