"""The tables that a proof is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fpcheck.props.every_table.suspects import Broken, failure_text
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    NotCovered,
    RoundedActivation,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.constructions.flat_tail import builders
from fpcheck.reference.constructions.flat_tail.banks import Banks
from fpcheck.reference.constructions.flat_tail.construction import FlatTail
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.reference.constructions.selection import construction_for

MOST_BITS = 8  # of a format in which every input is tried


@dataclass(frozen=True)
class Sharing:
    """Tables whose max|h| is `bound` get these banks, for some max|f| up to `largest`."""

    bound: float
    largest: float
    banks: Banks | None


@dataclass(frozen=True)
class Tables:
    """All tables whose rows take their numbers from these, and whose max|h| is among `bounds`."""

    activation: RoundedActivation
    z: tuple[float, ...]
    f: tuple[float, ...]
    h: tuple[float, ...]
    g: tuple[float, ...]
    bounds: tuple[float, ...]

    @cached_property
    def points(self) -> OperatingPoints:
        return operating_points(self.activation)

    @property
    def ranges(self) -> str:
        return f"|x| ≤ {max(self.z):g} and |h| ≤ {max(self.h):g}"

    @property
    def only_bounds(self) -> str | None:
        """The choices for max|h| in words, unless every size of h is one."""
        if set(self.bounds) >= {abs(h) for h in self.h}:
            return None
        return " or ".join(f"{bound:g}" for bound in self.bounds)

    @property
    def has_stated_ranges(self) -> bool:
        """The builder narrows its ranges where it cannot plan on those that the theorem states."""
        stated = stated_input_bound(self.activation), stated_upstream_bound(self.activation)
        return (max(self.z), max(self.h)) == stated

    def banks(self, bound: float, largest: float) -> Banks | None:
        planned: Banks | None = vars(builders)["plan_banks"](self.points, bound, largest)
        return planned

    @cached_property
    def sharings(self) -> list[Sharing]:
        """All that the circuits of one table have in common."""
        largest_by_plan = {}
        sizes = sorted({abs(f) for f in self.f})
        for bound in self.bounds:
            for largest in sizes:
                try:
                    largest_by_plan[bound, self.banks(bound, largest)] = largest
                except Exception as error:
                    claim = f"plan of the banks: {failure_text(error)}"
                    raise Broken(claim, [{"f": [largest], "h": [bound]}], [bound]) from error
        return [
            Sharing(bound, largest, banks) for (bound, banks), largest in largest_by_plan.items()
        ]


def default_activations(fmt: Format) -> Sequence[str]:
    return THEOREM_ACTIVATIONS if fmt.bits <= MOST_BITS else ["relu"]


def is_within_reach(activation: RoundedActivation) -> bool:
    try:
        _require_within_reach(activation)
    except NotCovered:
        return False
    return True


def _require_within_reach(activation: RoundedActivation) -> None:
    fmt = activation.format
    if fmt.bits > MOST_BITS and (fmt.name, activation.name) != ("float16", "relu"):
        raise NotCovered(
            f"theorem-3.1 is proved in formats of up to {MOST_BITS} bits, and for relu in float16; "
            f"not for {activation.name} in {fmt}"
        )
    if not isinstance(construction_for(activation), FlatTail) or (
        orientation(activation).image() != activation
    ):
        raise NotCovered(
            "theorem-3.1 is proved for activations that rise from a flat tail on the left; "
            f"{activation.name} in {fmt} does not"
        )


def every_table(activation: RoundedActivation) -> Tables:
    """The ranges that the builder takes, with both zeros. In float16, max|h| is 1 or Hσ."""
    fmt = activation.format
    _require_within_reach(activation)

    def up_to(bound: float) -> tuple[float, ...]:
        return *fmt.values(-bound, bound).tolist(), -0.0

    most = upstream_bound(activation)
    return Tables(
        activation,
        z=up_to(input_bound(activation)),
        f=up_to(fmt.largest),
        h=up_to(most),
        g=up_to(fmt.largest),
        bounds=tuple(fmt.values(0, most).tolist()) if fmt.bits <= MOST_BITS else (1.0, most),
    )
