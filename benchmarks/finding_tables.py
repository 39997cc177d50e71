"""What the scripts behind docs/findings.md share: running programs, and printing tables."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from fpcheck.reference import get_format
from fpcheck.support.numerals import shortest

FORMATS = ("float16", "bfloat16", "float32")

# It reads a list of programs, and prints for each whether its assertion failed.
RUN_PROGRAMS = """
import contextlib, json, sys

def fails(program):
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(program, {})
    except AssertionError:
        return True
    return False

print(json.dumps([fails(program) for program in json.load(sys.stdin)]))
assert "fpcheck" not in sys.modules
"""


def confirm(programs):
    """How many of the programs fail their assertion."""
    command = [sys.executable, "-c", RUN_PROGRAMS]
    folder = Path(__file__).parent  # the programs may import their kernels from there
    printed = subprocess.check_output(command, input=json.dumps(programs), text=True, cwd=folder)
    return sum(json.loads(printed))


def _faults(file, run_audit, place_of):
    """Gravest first. An audit whose file is there already is not made again."""
    if not file.exists():
        found = run_audit()
        assert found.is_decided, file
        faults = [
            {
                "severity": fault.severity,
                "kind": fault.kind,
                "of": fault.of,
                "at": place_of(fault, found.format),
                "got": fault.got,
                "expected": fault.expected,
                "note": fault.note,
                "reproducer": fault.reproducer,
            }
            for fault in found.faults
        ]
        file.write_text(json.dumps(faults))
    return json.loads(file.read_text())


def _cell(faults):
    if not faults:
        return "none"
    gravest, *others = faults
    severity = "**grave**" if gravest["severity"] == "grave" else gravest["severity"]
    text = f"{severity} {gravest['kind']}, {gravest['of']}"
    return f"{text} (+{len(others)})" if others else text


def print_findings(folder, audits, place_of):
    """Print a cell for each audit, and then the grave faults. Returns the exit status.

    `audits` has a function of the format for each kernel's name. `place_of(fault, format)` gives
    a fault's example in words.
    """
    folder.mkdir(exist_ok=True)
    print(f"| Kernel | {' | '.join(FORMATS)} |\n|---|---|---|---|")
    grave = []
    for name, audit_in in audits.items():
        cells = []
        for fmt in FORMATS:
            faults = _faults(folder / f"{name} {fmt}.json", partial(audit_in, fmt), place_of)
            cells.append(_cell(faults))
            grave += [(name, fmt, fault) for fault in faults if fault["severity"] == "grave"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("\n| Kernel | Format | Kind | Of | At | Got | Right |\n" + "|---" * 7 + "|")
    for name, fmt, fault in grave:
        got, expected = (shortest(get_format(fmt), fault[key]) for key in ("got", "expected"))
        cells = [name, fmt, fault["kind"], fault["of"], fault["at"], got, expected]
        print(f"| {' | '.join(cells)} |", flush=True)
    confirmed = confirm([fault["reproducer"] for _, _, fault in grave])
    print(f"\n{confirmed} of {len(grave)} grave faults were confirmed by their programs.")
    return 0 if confirmed == len(grave) else 1
