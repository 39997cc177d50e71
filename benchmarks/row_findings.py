"""Audit torch's and jax's softmaxes and norms, and print the table of docs/findings.md.

    python benchmarks/row_findings.py [--formats F ...] [--shapes ROWS,LENGTH ...]

`--shapes` takes the place of the usual ones. The stand-alone program of each grave fault is run
too, and confirms the fault if its assertion fails.
"""

import argparse
import contextlib
import io
from functools import partial

import jax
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


def is_confirmed(fault):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(fault.reproducer, {})
    except AssertionError:
        return True
    return False


def worst_of(of, found):
    faults = [fault for fault in found.faults if fault.of == of]
    if not faults:
        return "none"
    others = f" (+{len(faults) - 1})" if len(faults) > 1 else ""
    return f"{faults[0].severity} {faults[0].kind}{others}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--formats", nargs="+", default=["float16", "bfloat16", "float32"])
    parser.add_argument("--shapes", nargs="+", default=[])
    options = parser.parse_args()
    shapes = {"shapes": options.shapes, "only_shapes": bool(options.shapes)}

    print("| Kernel | Format | Values | Gradient |\n|---|---|---|---|")
    examples = []
    for name, operation, kernel in KERNELS:
        for format in options.formats:
            found = audit_rows(operation, format, implementation=kernel, **shapes)
            cells = [name, format, worst_of("value", found), worst_of("gradient", found)]
            print(f"| {' | '.join(cells)} |", flush=True)
            examples += [(name, format, fault) for fault in found.faults]

    for name, format, fault in examples:
        if fault.severity == "grave":
            verdict = "Confirmed" if is_confirmed(fault) else "NOT confirmed"
            print(
                f"{verdict}: {name} in {format}, {fault.kind} in the {fault.of}: "
                f"{fault.got:.5g}, not {fault.expected:.5g}, at {fault.at}",
                flush=True,
            )


if __name__ == "__main__":
    main()
