"""What `assert_rounded` found, and the words in which it says so."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations.allowances import Allowance
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.support.numerals import shortest
from fpcheck.testing.failures import allowed_range, element_name, failure_message


class Element(NamedTuple):
    """One result, by its flat index. `steps` is ∞ if it or the right result is not finite."""

    place: int
    got: float
    x: float
    y: float
    steps: float


class Tally:
    """How many elements of one kind there are, and the first of the worst. True if there is any."""

    def __init__(self) -> None:
        self.count = 0
        self.worst = Element(place=0, got=0, x=0, y=0, steps=-1)

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, count: int, worst: Element) -> None:
        self.count += count
        if worst.steps > self.worst.steps:
            self.worst = worst


@dataclass(kw_only=True)
class Findings:
    wrong: Tally = field(default_factory=Tally)
    unknown: Tally = field(default_factory=Tally)
    undefined: Tally = field(default_factory=Tally)
    likely_factor_format: Format
    with_rounded_factor: int = 0  # the wrong ones that a factor in that format would explain


def _ulps(count: float) -> str:
    return "1 ulp" if count == 1 else f"{count:,.0f} ulps"


class Wording:
    def __init__(
        self, allowance: Allowance, shape: tuple[int, ...], x_format: Format, y_format: Format
    ) -> None:
        self.allowance, self.shape = allowance, shape
        self.x_format, self.y_format = x_format, y_format
        self.total = math.prod(shape)
        function = allowance.function
        self.subject = function.name
        if function.by is not None:
            self.subject = f"the derivative in {function.by} of {function.name}"

    def failure(self, findings: Findings) -> str:
        worst = findings.wrong.worst
        notes = []
        if math.isinf(worst.x) or math.isinf(worst.y):
            notes.append("At an infinite input, the right result is the formula's limit.")
        if self._seems_to_saturate(worst):
            name = self.allowance.format.saturating().name
            notes.append(f"If the kernel is meant to saturate, pass output={name!r}.")
        if 2 * findings.with_rounded_factor > findings.wrong.count:
            notes.append(self._rounded_factor(findings))
        if findings.unknown:
            notes.append(self.unknown(findings))
        return failure_message(
            wrong=findings.wrong.count,
            total=self.total,
            claim=self._claim(),
            index=self._index(worst),
            facts=self._facts(worst),
            notes=notes,
        )

    def unknown(self, findings: Findings) -> str:
        return (
            f"{self._count(findings.unknown)} could not be judged, as no working precision tells "
            f"{self.subject} from a tie or a kink there. {self._first(findings.unknown)}"
        )

    def undefined(self, findings: Findings) -> str:
        return (
            f"At {self._count(findings.undefined)}, {self.subject} has no value, so the result "
            f"only had to be NaN, or the infinity of a pole. {self._first(findings.undefined)}"
        )

    def _seems_to_saturate(self, element: Element) -> bool:
        """Whether it gave the largest value where the format, which has no ∞, overflows to NaN."""
        fmt = self.allowance.format
        if not math.isnan(fmt.overflow) or abs(element.got) != fmt.largest:
            return False
        right = self.allowance.right(np.array([element.x]), np.array([element.y]))
        return bool(right.status[0] == Status.DECIDED and np.isnan(right.numbers[0]))

    def _count(self, tally: Tally) -> str:
        return f"{tally.count:,} of {self.total:,} elements"

    def _first(self, tally: Tally) -> str:
        inputs = ", ".join(f"{name} = {text}" for name, text in self._inputs(tally.worst).items())
        return f"The first is {element_name('got', self._index(tally.worst))}, with {inputs}."

    def _index(self, element: Element) -> list[int]:
        return [int(place) for place in np.unravel_index(element.place, self.shape)]

    def _inputs(self, element: Element) -> dict[str, str]:
        inputs = {"x": shortest(self.x_format, element.x)}
        if self.allowance.function.has_y:
            inputs["y"] = shortest(self.y_format, element.y)
        return inputs

    def _claim(self) -> str:
        allowance = self.allowance
        claim = f"{self.subject}, correctly rounded to {allowance.format}"
        if allowance.max_ulps:
            claim = f"within {_ulps(allowance.max_ulps)} of {self.subject} in {allowance.format}"
        if allowance.mode != "nearest-even":
            claim += f" (rounding {allowance.mode})"
        if allowance.factor_format is not None:
            claim += f", even with factors rounded to {allowance.factor_format}"
        return claim

    def _facts(self, element: Element) -> dict[str, str]:
        fmt, function = self.allowance.format, self.allowance.function
        x, y = np.array([element.x]), np.array([element.y])
        right = self.allowance.right(x, y)
        facts = {"got": shortest(fmt, element.got), **self._inputs(element)}
        if math.isfinite(element.steps):
            facts["got"] += f" ({_ulps(element.steps)} off)"
        if right.status[0] == Status.UNDEFINED:
            return facts | {"right": "none: the formula has no value here", "allowed": "NaN"}

        exact = function.rounded(x, y, format=get_format("float64"))
        if exact.status[0] == Status.DECIDED and fmt.name != "float64":
            facts["exact"] = repr(float(exact.numbers[0]))
        facts["right"] = shortest(fmt, float(right.numbers[0]))
        low, high = (float(end[0]) for end in self.allowance.ranges(x, y, right))
        if math.isnan(low):
            facts["allowed"] = "NaN only"
        elif math.isnan(right.numbers[0]):
            facts["allowed"] = f"NaN, or {allowed_range(fmt, low, high)}"
        else:
            facts["allowed"] = allowed_range(fmt, low, high)
        return facts

    def _rounded_factor(self, findings: Findings) -> str:
        explained, fmt = findings.with_rounded_factor, findings.likely_factor_format
        share = "All" if explained == findings.wrong.count else f"{explained:,}"
        return (
            f"{share} of these are what a kernel gives that rounds the factors to {fmt} before it "
            f"multiplies them. To admit that, pass factor_format={fmt.name!r}."
        )
