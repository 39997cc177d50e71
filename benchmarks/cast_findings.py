"""The casts of torch, jax, NumPy and ml_dtypes, audited. It prints the table of docs/findings.md.

Each grave fault is confirmed by its stand-alone program, in a fresh interpreter.
"""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import jax
import ml_dtypes
import numpy as np
import torch

from fpcheck.audit import KernelFault, audit_cast
from fpcheck.audit.frame.wording import DIGITS_OF_AN_INPUT
from fpcheck.reference import Format, get_format
from fpcheck.reference.arithmetic.names import DTYPE_NAMES
from fpcheck.support.numerals import shortest

INPUTS = ("float32", "bfloat16", "float16")


def kernels(output: Format) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """Each library that has the dtype, and its cast."""
    name = output.name
    yield "NumPy" if hasattr(np, name) else "ml_dtypes", lambda x: np.ndarray.astype(x, name)
    if hasattr(torch, name):
        yield "torch", lambda x: torch.Tensor.to(x, getattr(torch, name))
    if output.bits != 6:  # jax names the FP6 types, but cannot compute them on a CPU
        yield "jax", lambda x: jax.numpy.astype(x, name)


def confirm(fault: KernelFault) -> None:
    assert fault.reproducer is not None
    program = subprocess.run(
        [sys.executable, "-"], input=fault.reproducer, capture_output=True, text=True, check=False
    )
    if "AssertionError" not in program.stderr:
        raise SystemExit(f"This program does not show its fault:\n{fault.reproducer}")


def described(fault: KernelFault, fmt: Format, output: Format) -> str:
    x = shortest(fmt, fault.x, DIGITS_OF_AN_INPUT)
    got, expected = shortest(output, fault.got), shortest(output, fault.expected)
    return f"`{fault.kind}` | {fault.severity} | {fault.count:,} | {x} gives {got}, not {expected}"


def main() -> None:
    for library in (np, ml_dtypes, torch, jax):
        print(library.__name__, library.__version__)
    print("\n| Library | From | To | Fault | Severity | Results | Example |")
    print("|---|---|---|---|---|---|---|")
    statuses = defaultdict(list)
    for fmt in map(get_format, INPUTS):
        for output in map(get_format, DTYPE_NAMES.values()):
            if output.bits > fmt.bits or output == fmt:
                continue
            for library, kernel in kernels(output):
                found = audit_cast(fmt, output, implementation=kernel)
                statuses[library].append(found.status)
                for fault in found.faults:
                    if fault.severity == "grave":
                        confirm(fault)
                    finding = described(fault, fmt, output)
                    print(f"| {library} | {fmt} | {output} | {finding} |", flush=True)
    print()
    for library, of_library in statuses.items():
        print(f"{library}: {of_library.count(0)} of {len(of_library)} casts passed")


if __name__ == "__main__":
    main()
