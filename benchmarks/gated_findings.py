"""Audit torch's and jax's gated kernels, and print the tables of docs/findings.md.

    python benchmarks/gated_findings.py FOLDER

Each audit's faults are kept in FOLDER, and one that is there already is not made again. The program
of every grave fault is then run, in an interpreter that has not imported fpcheck.
"""

import sys
from functools import partial
from pathlib import Path

import stock_gates
from finding_tables import print_findings

from fpcheck.audit import audit_pairs
from fpcheck.support.numerals import shortest

# By the names that the kernels have in `stock_gates`, after that of the framework.
FORMULAS = {
    "swiglu": "swiglu",
    "geglu": "geglu",
    "geglu_tanh": "gelu_tanh(x)*y",
    "reglu": "reglu",
    "glu": "x*sigmoid(y)",
}


def place_of(fault, fmt):
    return ", ".join(shortest(fmt, number) for number in fault.inputs.values())


def main(folder):
    audits = {}
    for framework in ("torch", "jax"):
        for name, formula in FORMULAS.items():
            kernel = getattr(stock_gates, f"{framework}_{name}")
            kernel.framework = framework
            audits[f"{framework} {name}"] = partial(audit_pairs, formula, implementation=kernel)
    return print_findings(folder, audits, place_of)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
