"""Audit torch's and jax's gated kernels, and print the table of docs/findings.md.

The stand-alone program of each grave fault is run, and must fail its assertion.
Usage: python benchmarks/gated_findings.py [FORMAT ...]
"""

import os
import subprocess
import sys
from pathlib import Path

import stock_gates

from fpcheck.audit import audit_pairs
from fpcheck.audit.frame.faults import KernelFault

FORMATS = ("float16", "bfloat16", "float32")
# By the names that the kernels have in `stock_gates`, after that of the framework.
FORMULAS = {
    "swiglu": "swiglu",
    "geglu": "geglu",
    "geglu_tanh": "gelu_tanh(x)*y",
    "reglu": "reglu",
    "glu": "x*sigmoid(y)",
}


def confirm(fault: KernelFault) -> None:
    assert fault.reproducer is not None, fault
    run = subprocess.run([sys.executable, "-c", fault.reproducer], capture_output=True, text=True)
    assert run.stderr.splitlines()[-1].startswith("AssertionError: at x = "), run.stderr


def cells_for(faults: list[KernelFault]) -> list[str]:
    """The top severity, the kinds that have it, and the example of the first."""
    if not faults:
        return ["passes", "", ""]
    worst = faults[0]
    kinds = sorted({fault.kind for fault in faults if fault.severity == worst.severity})
    x, y = worst.inputs.values()
    example = f"{worst.of} at ({x:.6g}, {y:.6g}) is {worst.got:.7g}, not {worst.expected:.7g}"
    return [worst.severity, ", ".join(kinds), example]


def main() -> None:
    os.chdir(Path(__file__).parent)  # the programs import the kernels from there
    print("| Kernel | Format | Severity | Kinds | Example |\n|---|---|---|---|---|")
    confirmed = 0
    for fmt in sys.argv[1:] or FORMATS:
        for framework in ("torch", "jax"):
            for name, formula in FORMULAS.items():
                kernel = getattr(stock_gates, f"{framework}_{name}")
                kernel.framework = framework
                found = audit_pairs(formula, fmt, implementation=kernel)
                assert found.is_decided, kernel
                for fault in found.faults:
                    if fault.severity == "grave":
                        confirm(fault)
                        confirmed += 1
                cells = [f"{framework} {name}", fmt, *cells_for(found.faults)]
                print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nEach of the {confirmed} grave faults was confirmed by its stand-alone program.")


if __name__ == "__main__":
    main()
