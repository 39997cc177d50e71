"""What the audit finds in every activation of transformers' ACT2FN, as Markdown.

    python benchmarks/act2fn.py FOLDER

It needs transformers, which fpcheck does not depend on. Each audit's JSON is kept in FOLDER, and
one that is there already is not made again. The program of every grave fault is then run, in an
interpreter that has not imported fpcheck.
"""

import json
import math
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import torch
import transformers
from finding_tables import confirm
from transformers.activations import ACT2FN

from fpcheck.audit import audit
from fpcheck.audit.frame.severity import Severity
from fpcheck.audit.output.wording import SYMBOLS
from fpcheck.reference import get_activation, get_format
from fpcheck.support.numerals import shortest

FORMATS = ("float16", "bfloat16", "float32")


def formula(key, fmt):
    """The key itself, except that xielu's parameters are those that its module holds.

    At x = eps its slope jumps, and `torch.min` gives the mean of the two.
    """
    if key != "xielu":
        return key
    stored = ACT2FN[key].to(getattr(torch, fmt)).state_dict()
    alpha_p, alpha_n, eps = (stored[name].item() for name in ("alpha_p", "alpha_n", "eps"))
    slope = 0.5 + (0.5 + math.log1p(math.exp(alpha_n))) * (math.exp(eps) / 2 - 1)
    alphas = f"softplus({Decimal(alpha_p)}), 0.5 + softplus({Decimal(alpha_n)})"
    return f"xielu(x, {alphas}, eps={Decimal(eps):f}); slope({Decimal(eps):f}) = {slope}"


def faults_of(key, fmt, folder):
    """The faults as JSON, gravest first."""
    file = folder / f"{key}-{fmt}.json"
    if not file.exists():
        audit(formula(key, fmt), fmt, implementation=ACT2FN[key], theorems=False, json_file=file)
    stored = json.loads(file.read_text())
    assert not stored["unknown"], f"{key} has undecided entries in {fmt}"
    return sorted(stored["faults"], key=gravity, reverse=True)


def gravest_example(fault):
    return [float.fromhex(fault["gravest"][name]) for name in ("x", "got", "expected")]


def gravity(fault):
    _, got, expected = gravest_example(fault)
    error = math.inf if math.isnan(got) else abs(got - expected)
    return Severity[fault["severity"].upper()], error


def cell(faults):
    if not faults:
        return "none"
    gravest, *others = faults
    severity = "**grave**" if gravest["severity"] == "grave" else gravest["severity"]
    text = f"{severity} {gravest['kind']} {SYMBOLS[gravest['of']]}"
    return f"{text} (+{len(others)})" if others else text


def example_cells(fmt, fault):
    x, got, expected = (shortest(get_format(fmt), number) for number in gravest_example(fault))
    return fmt, fault["kind"], f"{SYMBOLS[fault['of']]}({x})", got, expected


def distance_in_float64(key):
    """How far the module is from the formula, in value and slope, where rounding hardly counts."""
    x = torch.linspace(-12, 12, 1000, dtype=torch.float64, requires_grad=True)
    values = ACT2FN[key].double()(x)
    (slopes,) = torch.autograd.grad(values.sum(), x)
    right = get_activation(formula(key, "float64"), "float64").entries(x.detach().numpy()).numbers
    return float(abs(torch.stack([values.detach(), slopes]).numpy() - right).max())


def main(folder):
    folder.mkdir(exist_ok=True)
    print(f"transformers {transformers.__version__}, torch {torch.__version__}\n")
    print(f"| Key | {' | '.join(FORMATS)} |\n|---|---|---|---|")
    keys_by_example, programs = defaultdict(list), []
    for key in sorted(ACT2FN):
        found = {fmt: faults_of(key, fmt, folder) for fmt in FORMATS}
        print(f"| {key} | {' | '.join(map(cell, found.values()))} |", flush=True)
        for fmt, faults in found.items():
            for fault in faults:
                if fault["severity"] == "grave":
                    keys_by_example[example_cells(fmt, fault)].append(key)
                    programs.append(fault["reproducer"])

    print("\n| Keys | Format | Kind | Example | Got | Right |\n" + "|---" * 6 + "|")
    for cells, keys in keys_by_example.items():
        print(f"| {', '.join(keys)} | {' | '.join(cells)} |")

    print("\nThe largest distances of a module in float64 from its formula, on [-12, 12]:")
    distances = {key: distance_in_float64(key) for key in ACT2FN}
    for key in sorted(distances, key=distances.get, reverse=True)[:3]:
        print(f"  {key} {distances[key]:.1e}")
    confirmed = confirm(programs)
    print(f"\n{confirmed} of {len(programs)} grave faults were confirmed by their programs.")
    return 0 if confirmed == len(programs) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
