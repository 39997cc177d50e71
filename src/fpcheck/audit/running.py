"""One audit from start to finish: check the request, do the work, write the files."""

import io
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.audit import inputs
from fpcheck.audit.baselines import changes, read_baseline
from fpcheck.audit.comparison import Comparison, compare
from fpcheck.audit.findings import Audit, gaps_of
from fpcheck.audit.implementations import Implementation
from fpcheck.audit.judge import QUANTITIES
from fpcheck.audit.theory import check_theory
from fpcheck.harness.documents import write_document
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import (
    BadInput,
    Format,
    NotCovered,
    RoundedActivation,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.activations import features
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.samples import sample_inputs
from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.targets.names import AnyPath, find_activation


def audit(
    activation: str | Callable[[Any], Any],
    format: str | Format,
    *,
    implementation: str | Callable[..., Any] | None = None,
    max_ulps: float = 1,
    sweep: tuple[int, int] | None = None,
    theorems: bool = True,
    seconds: float = 30,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    table_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
    vectors_only: bool = False,
) -> Audit:
    """Audit an activation and, if one is given, a kernel of it. See docs/audit.md.

    `sweep` is a shard (I, N) of all inputs, from 1. `seconds` limits one call of the kernel.
    """
    rounded = find_activation(activation, format)
    fmt = rounded.format
    _check_request(fmt, implementation is not None, max_ulps, sweep, table_file is not None)
    sweep = None if inputs.is_exhaustible(fmt) else sweep
    conditions = {"formula": rounded.definition.formula, "format": fmt.name, "max_ulps": max_ulps}
    conditions["sweep"] = sweep and f"{sweep[0]}/{sweep[1]}"
    earlier = None if baseline is None else read_baseline(Path(baseline), conditions)
    _check_outputs([json_file, html_file, table_file], baseline, reproducers)

    with ExitStack() as stack, np.errstate(all="ignore"):  # ∞ and NaN are results like any other
        kernel = None
        if implementation is not None:  # first, so that it loads while the tables are made
            kernel = Implementation(implementation, fmt, seconds, vectors_only)
            stack.enter_context(closing(kernel))
        started, samples = time.perf_counter(), sample_inputs(fmt)
        kinks, poles = features.kinks(rounded, samples), features.poles(rounded, samples)
        x = inputs.boundaries(rounded, samples, kinks)
        results = [_rounding_result(rounded, x, time.perf_counter() - started)]
        results += check_theory(rounded, samples) if theorems else []
        bounds = input_bound(rounded), upstream_bound(rounded)
        holds, comparison, started = theorems and results[-1].passed, None, time.perf_counter()
        if kernel:
            comparison = compare(rounded, kernel, x, kinks, max_ulps=max_ulps, shard=sweep)
            results += _kernel_results(rounded, comparison, sweep, time.perf_counter() - started)

    changed = earlier and changes(earlier, comparison, results)
    gaps = gaps_of(rounded, x)
    found = Audit(
        rounded,
        conditions,
        results,
        bounds if holds else None,
        kinks,
        poles,
        gaps,
        comparison,
        changed,
    )
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    if table_file is not None:
        _write_table(Path(table_file), rounded, x)
    if html_file is not None:
        from fpcheck.audit.page import page

        write_atomically(Path(html_file), page(found, x).encode())
    if reproducers is not None:
        Path(reproducers).mkdir(parents=True, exist_ok=True)
        for fault in found.faults:
            name = f"{fault.of}_{fault.kind}.py".replace("-", "_")
            write_atomically(Path(reproducers, name), (fault.reproducer or "").encode())
    return found


def _check_request(
    fmt: Format, has_kernel: bool, max_ulps: float, sweep: tuple[int, int] | None, has_table: bool
) -> None:
    if not 0 <= max_ulps < 2**63:
        raise BadInput(f"--max-ulps must be a number from 0 to 2^63, not {max_ulps}")
    if has_table and not inputs.is_exhaustible(fmt):
        raise NotCovered(f"tables stop at 16 bits; {fmt} is wider")
    if sweep is None:
        return
    if not has_kernel:
        raise BadInput("a sweep needs an --implementation to compare")
    if fmt.bits > inputs.MAX_SWEPT_BITS:
        raise NotCovered(f"sweeps stop at {inputs.MAX_SWEPT_BITS} bits; {fmt} is wider")
    most = len(inputs.sweep_starts(fmt, 1, 1))
    if not 1 <= sweep[0] <= sweep[1] <= most:
        raise BadInput(f"a shard I/N of {fmt} needs 1 ≤ I ≤ N ≤ {most:,}")


def _check_outputs(
    files: list[AnyPath | None], baseline: AnyPath | None, folder: AnyPath | None
) -> None:
    paths = [Path(it) for it in files if it is not None]
    for path in paths:
        require_writable(path, *([] if baseline is None else [Path(baseline)]))
    if len({path.resolve() for path in paths}) < len(paths):
        raise BadInput("two outputs name the same file")
    if folder is not None and Path(folder).is_file():
        raise BadInput(f"{folder}: is a file; name a folder")


def _rounding_result(activation: RoundedActivation, x: Floats, seconds: float) -> Result:
    fmt, unknown = (
        activation.format,
        x[(activation.entries(x).status == Status.UNKNOWN).any(axis=0)],
    )
    verdict: Verdict = "exhausted" if inputs.is_exhaustible(fmt) else "sampled"
    witness = {"x": float(unknown[np.abs(unknown).argmin()]).hex()} if len(unknown) else None
    verdict = "unknown" if witness else verdict
    return Result(
        "rounding",
        fmt.name,
        verdict,
        len(x),
        seconds,
        not witness,
        activation.name,
        witness=witness,
    )


def _kernel_results(
    activation: RoundedActivation,
    comparison: Comparison,
    sweep: tuple[int, int] | None,
    seconds: float,
) -> list[Result]:
    fmt, results = activation.format, []
    whole = inputs.is_exhaustible(fmt) or sweep == (1, 1)
    for of, count in zip(QUANTITIES, comparison.compared, strict=False):
        scope = (
            f"all {count:,} finite inputs" if whole else f"{count:,} sampled and searched inputs"
        )
        if sweep and not whole:
            scope = f"the {count:,} inputs of shard {sweep[0]}/{sweep[1]}"
        verdict: Verdict = "unknown" if not count else "exhausted" if whole else "sampled"
        witness = None
        for fault in [it for it in comparison.faults if it.fails and it.of == of][:1]:
            verdict = "refuted"
            witness = {key: getattr(fault, key).hex() for key in ("x", "got", "expected")}
        passed = verdict in ("exhausted", "sampled")
        results.append(
            Result(
                f"kernel-{of}",
                fmt.name,
                verdict,
                count,
                seconds,
                passed,
                activation.name,
                None,
                witness,
                scope,
            )
        )
    return results


def _write_table(path: Path, activation: RoundedActivation, x: Floats) -> None:
    (value, derivative), status = activation.entries(x)
    unknown = np.asarray(status == Status.UNKNOWN).any(axis=0)
    arrays: dict[str, Any] = {"unknown": unknown} if unknown.any() else {}
    content = io.BytesIO()
    np.savez(content, x=x, value=value, derivative=derivative, **arrays)
    write_atomically(path, content.getvalue())
