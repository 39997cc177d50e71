"""Results: what ran, and with what verdict."""

from dataclasses import asdict, dataclass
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
    `witness` maps the statement's letters to `float.hex()` strings.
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

    def describe(self) -> str:
        """One line, with the witness in decimal."""
        values = [f"{key} = {float.fromhex(it)!r}" for key, it in (self.witness or {}).items()]
        name = f"{self.statement} ({self.activation})" if self.activation else self.statement
        at = f" at {', '.join(values)}" if values else ""
        return f"{name} in {self.format}: {self.verdict}{at}{f'; {self.note}' if self.note else ''}"

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}
