"""What `fpcheck audit matmul` makes of each sample kernel, and how long it takes.

    python benchmarks/matmul_audit.py [--seed N] [--fail-fast] [NAME ...]

Each kernel of tests/helpers/broken_matmuls.py runs in a worker process, as from the command. Each
fault's program is run too, and must fail. Times are the CPU seconds of both processes.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HELPERS = Path(__file__).resolve().parents[1] / "tests" / "helpers"
sys.path.insert(0, str(HELPERS))

from broken_matmuls import BROKEN, SOUND  # noqa: E402
from matmul_audits import audit_of  # noqa: E402


class Row(NamedTuple):
    name: str
    status: int
    is_named: bool
    programs_fail: bool
    seconds: float


def cpu_seconds():
    return sum(os.times()[:4])


def fails(program):
    return subprocess.run([sys.executable], input=program.encode(), capture_output=True).returncode


def measure(name, function, **options):
    started = cpu_seconds()
    found = audit_of(function, implementation=f"{HELPERS}/broken_matmuls.py:{name}", **options)
    seconds = cpu_seconds() - started
    kinds = [fault.kind for fault in found.faults]
    row = Row(
        name=name,
        status=found.status,
        is_named=function.kind in kinds,
        programs_fail=all(fails(fault.reproducer) for fault in found.faults),
        seconds=seconds,
    )
    ran, not_run = len(found.coverage.ran), len(found.coverage.not_run)
    faults = ", ".join(f"{fault.kind} at {fault.shape}" for fault in found.faults)
    print(f"{name:32} {found.verdict:8} {seconds:5.1f} s {ran:5} ran {not_run:5} not  {faults}")
    return row


def times(rows):
    seconds = [row.seconds for row in rows]
    return f"median {statistics.median(seconds):.1f} s, worst {max(seconds):.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*BROKEN, *SOUND])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fail-fast", action="store_true")
    options = parser.parse_args()
    kernels = BROKEN | SOUND
    rows = [
        measure(name, kernels[name], seed=options.seed, fail_fast=options.fail_fast)
        for name in options.names
    ]

    if broken := [row for row in rows if row.name in BROKEN]:
        caught = [row for row in broken if row.status == 1]
        print(f"Broken: {len(caught)} of {len(broken)} caught; {times(broken)}.")
        print(f"  Named by the right kind: {sum(row.is_named for row in caught)}.")
        print(f"  With programs that all fail: {sum(row.programs_fail for row in caught)}.")
    if sound := [row for row in rows if row.name in SOUND]:
        passed = sum(row.status == 0 for row in sound)
        print(f"Sound: {passed} of {len(sound)} pass; {times(sound)}.")


if __name__ == "__main__":
    main()
