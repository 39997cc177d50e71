"""The first and the last step of an audit that gives a `KernelAudit`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fpcheck.audit.frame.baselines import Baseline, changes_since, read_baseline
from fpcheck.audit.frame.files import OutputFiles
from fpcheck.audit.frame.findings import KernelAudit
from fpcheck.audit.frame.output import kernel_page
from fpcheck.audit.frame.policy import Policy
from fpcheck.support.plots import Plot
from fpcheck.targets.names import AnyPath


@dataclass(frozen=True, kw_only=True)
class Files:
    baseline: Baseline | None
    outputs: OutputFiles


def checked_files(
    conditions: Mapping[str, Any],
    policy: Policy,
    *,
    baseline: AnyPath | None,
    json_file: AnyPath | None,
    html_file: AnyPath | None,
    reproducers: AnyPath | None,
) -> Files:
    """Read the baseline and try the outputs, so that nothing is refused after the work.

    `conditions` hold only what JSON gives back unchanged: lists, and no tuples.
    """
    earlier = None
    if baseline is not None:
        earlier = read_baseline(Path(baseline), {**conditions, **policy.conditions})
    outputs = OutputFiles.at(json_file=json_file, html_file=html_file, reproducers=reproducers)
    outputs.require_writable(baseline)
    return Files(baseline=earlier, outputs=outputs)


def conclude(
    audit: KernelAudit, files: Files, plots: Callable[[], Sequence[Plot]] = tuple
) -> KernelAudit:
    """Compare the audit with its baseline, and write its files. Only a page calls `plots`."""
    audit = replace(audit, assumptions=[*audit.assumptions, *audit.facts["notes"]])
    if files.baseline is not None:
        audit = replace(audit, changes=changes_since(files.baseline, audit))
    files.outputs.write(
        document=audit.as_json,
        page=lambda: kernel_page(audit, plots()),
        programs={
            f"{fault.of}_{fault.kind}": fault.reproducer
            for fault in audit.faults
            if fault.reproducer
        },
    )
    return audit
