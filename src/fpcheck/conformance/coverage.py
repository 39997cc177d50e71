"""Which shapes an engine was tried on, and which it had no time for, in words."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fpcheck.conformance.trials.shapes import Shape, outermost

LEGEND = "batch × terms of a sum × units"
FORWARD_ONLY = "forward pass only, as the engine has no `backward` method"
_MOST_LISTED = 3


def _largest(shapes: Sequence[Shape]) -> str:
    """The largest products, and those that reach furthest on each axis."""
    outer = outermost(shapes)
    listed = [
        *outer[:_MOST_LISTED],
        max(outer, key=lambda shape: shape.batch),
        max(outer, key=lambda shape: shape.terms),
        max(outer, key=lambda shape: shape.units),
    ]
    return ", ".join(map(str, dict.fromkeys(listed)))


@dataclass
class Coverage:
    """The shape of each large trial. `gave_up` says where the engine ran out of time or memory."""

    passes: int
    ran: list[Shape] = field(default_factory=list)
    left_out: list[Shape] = field(default_factory=list)
    gave_up: str | None = None

    @property
    def not_run(self) -> str | None:
        if not self.left_out:
            return None
        count = f"{len(self.left_out)} of {len(self.ran) + len(self.left_out)} large trials"
        reason = self.gave_up or "the engine has no time for them"
        return f"{count}, up to {_largest(self.left_out)}: {reason}"

    def lines(self) -> list[str]:
        lines = []
        if self.ran:
            passes = "both passes" if self.passes == 2 else "the forward pass"
            count = len(set(self.ran))
            shapes = "1 shape" if count == 1 else f"{count} shapes"
            lines.append(f"covered {shapes} in {passes}, up to {_largest(self.ran)}")
        if self.not_run:
            lines.append(f"not run: {self.not_run}")
        return lines
