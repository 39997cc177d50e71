"""What a portable network assumes of σ, read off the rounded function and never its name."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NoReturn

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.rounded import Response
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.errors import NotCovered

# By format, the power of two at which exp(-x) underflows. Kernels reach their tails no sooner.
TAILS = {"float16": 32.0, "bfloat16": 128.0, "float32": 128.0, "float64": 1024.0}
ULPS_OFF = 8  # how far an engine's σ may be from the true one between the anchors
_SLOPES_AT_ZERO = (0.25, 0.5, 1.0)


@dataclass(frozen=True, kw_only=True)
class Anchors:
    """The points at which an engine's σ and σ′ must be exact, for pre-activations within `reach`.

    - At and below `-tail`, σ is `rest` and σ′ is 0.
    - At and above `tail`, a bounded σ is 1 with σ′ = 0, and any other is x with σ′ = 1.
    - σ(0) is `at_zero`, and σ′(`wire`) is `slope`.
    - If `is_identity`, σ is x with σ′ = 1 at every positive normal x.

    Elsewhere σ may be `ULPS_OFF` ulps off, and σ′ need only be finite.
    """

    activation: RoundedActivation
    tail: float
    rest: float  # 0 or -1
    at_zero: float  # 0, or 1/2 for a bounded σ whose rest is 0
    floor: float  # a lower bound on σ: 0 or -1
    is_bounded: bool
    is_identity: bool
    wire: float  # the pre-activation at which units pass gradients: 0, or 1 if σ has a kink at 0
    slope: float  # a power of two
    reach: float  # a power of two; no pre-activation gets to twice this size

    @property
    def live(self) -> float:
        """σ(`tail`), the least value of a unit in the upper tail."""
        return 1.0 if self.is_bounded else self.tail

    @property
    def wire_value(self) -> float:
        """σ(`wire`)."""
        return self.wire or self.at_zero


def require_format(fmt: Format) -> None:
    if fmt.name not in TAILS:
        raise NotCovered(f"a portable network's format is one of {', '.join(TAILS)}; not {fmt}")


def refuse_activation(activation: RoundedActivation, reason: str) -> NoReturn:
    raise NotCovered(
        f"no portable network is known for {activation.name} in {activation.format}: {reason}",
        reason=reason,
    )


@lru_cache(maxsize=256)
def read_anchors(activation: RoundedActivation) -> Anchors:
    """The anchors of σ. Raises `NotCovered` if it lacks one. Its shape is tested on samples."""
    fmt = activation.format
    require_format(fmt)
    tail = TAILS[fmt.name]
    near = [2.0**fmt.emin, *(n / 8 for n in range(1, 64)), *range(8, int(tail), 4)]
    far = [tail, 1.5 * tail, 2 * tail, 16 * tail, fmt.next_down(2.0**fmt.emax)]

    rest = _read_rest(activation, far)
    is_bounded = _read_upper_tail(activation, far)
    is_identity = all(activation.at(x) == Response(value=x, slope=1.0) for x in near + far)
    at_zero = activation.at(0.0).value
    if at_zero != 0 and not (at_zero == 0.5 and is_bounded and rest == 0):
        refuse_activation(activation, "σ(0) is neither 0, nor 1/2 between tails of 0 and 1")
    if rest != 0 and not (is_bounded or is_identity):
        refuse_activation(activation, "it rests at -1, but is neither bounded nor x right of 0")
    _require_shape(activation, [*near, tail])

    wire = 1.0 if is_identity and rest == 0 else 0.0
    if wire == 0:
        _require_slope_at_zero(activation)
    return Anchors(
        activation=activation,
        tail=tail,
        rest=rest,
        at_zero=at_zero,
        floor=-1.0 if any(activation.at(-x).value < 0 for x in near) else 0.0,
        is_bounded=is_bounded,
        is_identity=is_identity,
        wire=wire,
        slope=activation.at(wire).slope,
        # Kernels of a gated σ form 2x, as in x·(1 + erf)/2.
        reach=2.0**fmt.emax if is_bounded or is_identity else 2.0 ** (fmt.emax - 1),
    )


def _read_rest(activation: RoundedActivation, far: list[float]) -> float:
    for rest in (0.0, -1.0):
        if all(activation.at(-x) == Response(value=rest, slope=0.0) for x in far):
            return rest
    refuse_activation(activation, f"it is not flat at 0 or at -1 from {-far[0]:g} down")


def _read_upper_tail(activation: RoundedActivation, far: list[float]) -> bool:
    """Whether σ is bounded."""
    if all(activation.at(x) == Response(value=1.0, slope=0.0) for x in far):
        return True
    if all(activation.at(x) == Response(value=x, slope=1.0) for x in far):
        return False
    refuse_activation(activation, f"it is neither 1 nor x from {far[0]:g} up")


def _require_shape(activation: RoundedActivation, samples: list[float]) -> None:
    at_zero = activation.at(0.0).value
    left = [activation.at(-x) for x in samples]
    right = [activation.at(x) for x in samples]
    if not all(math.isfinite(slope) for _, slope in left + right):
        refuse_activation(activation, "its slope is not finite everywhere")
    if not all(-1 <= value <= at_zero for value, _ in left):
        refuse_activation(activation, "it is not between -1 and σ(0) left of 0")
    values = [value for value, _ in right]
    if not all(a <= b for a, b in pairwise([at_zero, *values])):
        refuse_activation(activation, "it does not rise right of 0")
    if not all(value <= max(x, 1) for x, value in zip(samples, values, strict=True)):
        refuse_activation(activation, "it exceeds both 1 and x right of 0")


def _require_slope_at_zero(activation: RoundedActivation) -> None:
    """At a kink, frameworks differ on which slope they take."""
    tiny = 2.0**activation.format.emin
    slopes = {activation.at(x).slope for x in (-tiny, 0.0, tiny)}
    if len(slopes) > 1 or slopes.isdisjoint(_SLOPES_AT_ZERO):
        refuse_activation(activation, "its slope at 0 is not 1/4, 1/2 or 1 from both sides")
