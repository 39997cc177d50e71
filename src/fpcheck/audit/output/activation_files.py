"""The files of an activation's audit."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.files import OutputFiles
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.observations import DERIVATIVE, VALUE
from fpcheck.reference.files import write_atomically


def write_files(outputs: OutputFiles, audit: Audit, study: FunctionStudy) -> None:
    programs = {f"{fault.of}_{fault.kind}": fault.reproducer or "" for fault in audit.faults}
    outputs.write(document=audit.as_json, page=lambda: _page(audit, study), programs=programs)
    if outputs.table_file:
        _write_table(outputs.table_file, study)


def _page(audit: Audit, study: FunctionStudy) -> str:
    from fpcheck.audit.output.page import page  # only this needs Jinja

    return page(audit, study)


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
