"""The proof of Theorem 3.1 for every table: its time, and the faults that it refutes.

    python benchmarks/every_table.py proofs [FORMAT ...]
    python benchmarks/every_table.py faults

`faults` plants each of tests/helpers/faulty_builders.py, for tanh in e4m3. Its peer is the check
that the first release has: drawn targets on the whole line, for as long as the proof took, and at
least a second. Times are CPU time.
"""

import argparse
import sys
import time
from pathlib import Path

import pytest

from fpcheck.harness.claims import Refuted
from fpcheck.proofs import prove
from fpcheck.props.every_table.tables import default_activations
from fpcheck.props.test_theorems import test_theorem_3_1 as check_table
from fpcheck.reference import get_activation, get_format, input_bound
from fpcheck.reference.constructions.random_tables import random_problem

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "helpers"))


def timed_proof(name: str, fmt: str):
    started = time.process_time()
    (result,) = prove(["theorem-3.1"], formats=[fmt], activations=[name], seconds=3600)
    return result, time.process_time() - started


def time_proofs(formats: list[str]) -> None:
    for fmt in formats:
        for name in default_activations(get_format(fmt)):
            result, seconds = timed_proof(name, fmt)
            print(f"{fmt} {name}: {result.verdict} in {seconds:.0f} s; {result.note}", flush=True)


def drawn_tables_refute(seconds: float) -> bool:
    tanh = get_activation("tanh", "e4m3")
    line = tanh.format.values(-input_bound(tanh), input_bound(tanh))[:, None]
    started, seed = time.process_time(), 0
    while time.process_time() - started < seconds:
        try:
            check_table(random_problem(tanh, line, seed), 7)
        except Refuted:
            return True
        seed += 1
    return False


def plant_faults() -> None:
    from faulty_builders import FAULTS

    for fault in FAULTS:
        with pytest.MonkeyPatch.context() as patch:
            fault(patch)
            result, seconds = timed_proof("tanh", "e4m3")
            peer = "refute it" if drawn_tables_refute(max(seconds, 1)) else "miss it"
        rows = len(result.witness or ()) // 4
        found = f"{result.verdict} in {seconds:.1f} s, by {rows} rows"
        print(f"{fault.__name__}: {found}; drawn tables {peer}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["proofs", "faults"])
    parser.add_argument("formats", nargs="*", default=["e4m3", "e5m2", "float16"])
    options = parser.parse_args()
    if options.part == "proofs":
        time_proofs(options.formats)
    else:
        plant_faults()
