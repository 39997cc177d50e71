"""What one run covers, by default and under the command-line options."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from fpcheck.harness.saved_cases import SavedFile
from fpcheck.reference import Format, get_format


@dataclass(frozen=True)
class EngineChoice:
    """The engine that `--fpcheck-engine` names, if any, and what it has said of itself."""

    name: str | None = None
    seconds: float = 20.0
    facts: Mapping[str, Any] = field(default_factory=dict)
    declaration: Any = None  # from --fpcheck-arithmetic: a unit's name, or its file's content
    device: str | None = None


@dataclass(frozen=True, eq=False)
class Scope:
    """An empty list of formats or activations means the default ones.

    Larger domains join as `effort` grows. A night's is infinite, so it has them all.
    `cleanup` closes what has to last for the whole run.
    """

    formats: Sequence[Format] = ()
    activations: Sequence[str] = ()
    effort: float = 1.0
    solver_seconds: float = 600.0
    engine: EngineChoice = field(default_factory=EngineChoice)
    saved_files: Sequence[SavedFile] = ()
    cleanup: ExitStack = field(default_factory=ExitStack)

    def formats_or(self, default: Sequence[str | Format]) -> list[Format]:
        return list(self.formats) or [get_format(name) for name in default]
