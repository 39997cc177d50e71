"""The files that an audit writes."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.audit.faults import Fault
from fpcheck.audit.findings import Audit
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.observations import DERIVATIVE, VALUE
from fpcheck.harness.documents import write_document
from fpcheck.reference import BadInput
from fpcheck.reference.files import require_writable, write_atomically


@dataclass(frozen=True, kw_only=True)
class OutputFiles:
    """Where each output goes, or None if it is not wanted."""

    json_file: Path | None
    html_file: Path | None
    table_file: Path | None
    reproducer_folder: Path | None

    def require_writable(self, baseline_file: Path | None) -> None:
        """Refuse before the work what could not be saved after it."""
        files = [path for path in (self.json_file, self.html_file, self.table_file) if path]
        inputs = [baseline_file] if baseline_file else []
        for path in files:
            require_writable(path, *inputs)
        if len({path.resolve() for path in files}) < len(files):
            raise BadInput("two outputs name the same file")
        if self.reproducer_folder and self.reproducer_folder.is_file():
            raise BadInput(f"{self.reproducer_folder}: is a file; name a folder")

    def write(self, audit: Audit, study: FunctionStudy) -> None:
        if self.json_file:
            write_document(self.json_file, audit.as_json())
        if self.table_file:
            _write_table(self.table_file, study)
        if self.html_file:
            from fpcheck.audit.output.page import page  # only this needs Jinja

            write_atomically(self.html_file, page(audit, study).encode())
        if self.reproducer_folder:
            _write_reproducers(self.reproducer_folder, audit.faults)


def _write_table(path: Path, study: FunctionStudy) -> None:
    arrays: dict[str, Any] = {
        "x": study.x,
        "value": study.expected[VALUE],
        "derivative": study.expected[DERIVATIVE],
    }
    if study.is_unknown.any():
        arrays["unknown"] = study.is_unknown
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_atomically(path, content.getvalue())


def _write_reproducers(folder: Path, faults: list[Fault]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for fault in faults:
        assert fault.reproducer is not None
        name = f"{fault.of}_{fault.kind}.py".replace("-", "_")
        write_atomically(folder / name, fault.reproducer.encode())
