"""Results: what ran, and with what verdict."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

Verdict = Literal["proved", "exhausted", "sampled", "refuted", "unknown"]
Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]  # so neither NaN nor infinite


@dataclass(frozen=True)
class Result:
    """The outcome of one statement in one format.

    `cases` counts the problems or solver queries, and `inputs` the inputs compared within them.
    `passed` says whether the verdict is the one expected; a few statements must be refuted.
    `witness` maps the statement's variables to `float.hex()` strings.
    `assumed` says what the verdict rests on, in a sentence a line.
    """

    statement: str
    format: str
    verdict: Verdict
    cases: Count
    seconds: Amount
    passed: bool
    activation: str | None = None
    inputs: Count | None = None
    witness: dict[str, str] | None = None
    note: str | None = None
    assumed: str | None = field(default=None, kw_only=True)

    def describe(self) -> str:
        """One line, with the witness in decimal."""
        line = self.statement
        if self.activation:
            line += f" ({self.activation})"
        line += f" in {self.format}: {self.verdict}"
        if self.witness:
            values = [f"{name} = {float.fromhex(text)!r}" for name, text in self.witness.items()]
            line += f" at {', '.join(values)}"
        if self.note:
            line += f"; {self.note}"
        return line

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}
