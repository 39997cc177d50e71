"""Audit torch's and jax's softmaxes and norms, and print the tables of docs/findings.md.

    python benchmarks/row_findings.py FOLDER

Each audit's faults are kept in FOLDER, and one that is there already is not made again. The program
of every grave fault is then run, in an interpreter that has not imported fpcheck.
"""

import sys
from functools import partial
from pathlib import Path

import jax
from finding_tables import print_findings
from torch.nn import functional

from fpcheck.audit import audit_rows

standardize = partial(jax.nn.standardize, epsilon=1e-6)

# jax has no rms_norm, but `standardize` about a mean of 0 is one.
KERNELS = [
    ("torch softmax", "softmax", partial(functional.softmax, dim=-1)),
    ("torch log_softmax", "log_softmax", partial(functional.log_softmax, dim=-1)),
    ("torch rms_norm", "rms_norm", partial(functional.rms_norm, eps=1e-6)),
    ("torch layer_norm", "layer_norm", partial(functional.layer_norm, eps=1e-6)),
    ("jax softmax", "softmax", jax.nn.softmax),
    ("jax log_softmax", "log_softmax", jax.nn.log_softmax),
    ("jax standardize, mean=0", "rms_norm", partial(standardize, mean=0.0)),
    ("jax standardize", "layer_norm", standardize),
    ("jax standardize, stable", "layer_norm", partial(standardize, algorithm="stable")),
]


def main(folder):
    audits = {
        name: partial(audit_rows, operation, implementation=kernel)
        for name, operation, kernel in KERNELS
    }
    return print_findings(folder, audits, lambda fault, fmt: fault.at)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
