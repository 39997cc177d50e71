"""The files that any audit writes."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fpcheck.harness.documents import write_document
from fpcheck.reference import BadInput
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.targets.names import AnyPath


@dataclass(frozen=True, kw_only=True)
class OutputFiles:
    """Where each output goes, or None if it is not wanted."""

    json_file: Path | None = None
    html_file: Path | None = None
    table_file: Path | None = None
    reproducers: Path | None = None

    @classmethod
    def at(cls, **names: AnyPath | None) -> "OutputFiles":
        return cls(**{output: Path(name) for output, name in names.items() if name is not None})

    def require_writable(self, *given: object) -> None:
        """Refuse before the work what could not be saved after it, or would replace an input."""
        names = [name for name in given if isinstance(name, str | os.PathLike)]
        inputs = [Path(name) for name in names if os.path.exists(name)]
        files = [path for path in (self.json_file, self.html_file, self.table_file) if path]
        for path in files:
            require_writable(path, *inputs)
        if len({path.resolve() for path in files}) < len(files):
            raise BadInput("two outputs name the same file")
        if self.reproducers and self.reproducers.is_file():
            raise BadInput(f"{self.reproducers}: is a file; name a folder")

    def write(
        self,
        *,
        document: Callable[[], dict[str, Any]],
        page: Callable[[], str],
        programs: Mapping[str, str],
    ) -> None:
        """All but the table. `programs` are by the name of their fault."""
        if self.json_file:
            write_document(self.json_file, document())
        if self.html_file:
            write_atomically(self.html_file, page().encode())
        if self.reproducers:
            self.reproducers.mkdir(parents=True, exist_ok=True)
            for name, program in programs.items():
                file = self.reproducers / (re.sub(r"\W+", "_", name) + ".py")
                write_atomically(file, program.encode())
