"""A mutation run against props/ alone: running it in each checkout, and summing it up."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from mutation.areas import AREAS, Mutant, chosen, counterparts
from mutation.trial import PLAN

ROOT = Path(__file__).parents[2]
REASONS = Path(__file__).with_name("survivors.toml")
EFFORT = 0.3  # that of CI
KILLS = ("assertion", "refusal", "crash", "time-out")
# For each kind of survivor, how its results may compare with those of the real code.
ALLOWED = {
    "same": {"same"},
    "other-choice": {"same", "other"},
    "looser": {"same", "looser"},
    "other-bound": {"same", "looser", "tighter"},
}
# These take seconds each, where a mutant has only a few in all.
_LONG_TESTS = "whole_square or every_gradient"


def outcomes_in(checkout, mutants, options):
    """What the properties of a checkout make of each of its mutants."""
    files = {f"props/test_{name}.py" for it in mutants for name in AREAS[it.area].properties}
    with tempfile.TemporaryDirectory() as folder:
        plan, outcomes = Path(folder, "plan.json"), Path(folder, "outcomes.jsonl")
        settings = {"seed": options.seed, "budget": options.budget, "outcomes": str(outcomes)}
        settings |= {"mutants": mutants, "gathers_evidence": checkout == ROOT}
        plan.write_text(json.dumps(settings))
        command = [sys.executable, "-m", "pytest", "-p", "mutation.trial", "-p", "no:cacheprovider"]
        command += ["-qq", "--tb=line", "--capture=no"]
        command += ["-k", f"({options.k}) and not ({_LONG_TESTS})"]
        command += [f"--fpcheck-effort={EFFORT}", f"--fpcheck-cases={folder}/cases"]
        command += sorted(file for file in files if (checkout / file).exists())
        path = os.pathsep.join([str(checkout / "src"), str(ROOT / "benchmarks")])
        environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", PLAN: str(plan)}
        ran = subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE)
        lines = outcomes.read_text().splitlines() if outcomes.exists() else []
    if ran.returncode or len(lines) != len(mutants):
        sys.exit(f"The run in {checkout} broke off:\n{ran.stdout.decode()[-2000:]}")
    return {Mutant(*outcome.pop("mutant")): outcome for outcome in map(json.loads, lines)}


def _row(label, outcomes):
    kills = Counter(outcome["kill"] for outcome in outcomes)
    times = [outcome["seconds"] for outcome in outcomes if outcome["kill"]]
    unreached = sum(not outcome["reaching"] for outcome in outcomes)
    cells = [label, len(outcomes), f"{len(times)} ({len(times) / len(outcomes):.0%})"]
    cells += [*(kills[kind] for kind in KILLS), unreached]
    cells += [f"{statistics.median(times):.2f}", f"{max(times):.1f}"] if times else ["-", "-"]
    return "| " + " | ".join(map(str, cells)) + " |"


def print_table(title, outcomes):
    print(f"\n{title}\n")
    columns = ["Area", "Mutants", "Killed", *map(str.capitalize, KILLS), "Not reached"]
    columns += ["Median, s", "Worst, s"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for area in AREAS:
        if of_area := [outcome for mutant, outcome in outcomes.items() if mutant.area == area]:
            print(_row(area, of_area))
    print(_row("all", list(outcomes.values())), flush=True)


def read_reasons():
    """The entry of each survivor, by its name."""
    entries = tomllib.loads(REASONS.read_text()).get("survivor", [])
    return {f"{it['file']}: {it['function']}: {it['change']}": it for it in entries}


def objection(outcome, entry):
    """Why the entry does not account for this survivor, or None if it does."""
    if not outcome["reaching"]:
        return "no property reaches it"
    if entry is None:
        return f"{REASONS.name} gives no reason for it"
    seen = {key.rpartition(" ")[2] for key in outcome["evidence"] if " " in key}
    if against := seen - ALLOWED[entry["kind"]]:
        return f"it is listed as {entry['kind']}, but some results are {min(against)}"
    return None


def report_survivors(outcomes):
    """Print each with its evidence. Returns how many are not accounted for."""
    reasons, unexplained = read_reasons(), 0
    for mutant, outcome in outcomes.items():
        entry = reasons.get(mutant.name)
        if outcome["kill"]:
            if entry:
                print(f"\nUNEXPLAINED {mutant.name}")
                print(f"  it has a reason, but {outcome['test']} fails")
                unexplained += 1
            continue
        fault = objection(outcome, entry)
        unexplained += fault is not None
        print(f"\n{'UNEXPLAINED' if fault else entry['kind']} {mutant.name}")
        print(f"  {fault or entry['reason']}")
        print("  " + ", ".join(f"{key}: {count:,}" for key, count in outcome["evidence"].items()))
    return unexplained


def main(options):
    mutants = [it for area in options.area or AREAS for it in chosen(ROOT, area, options.seed)]
    if options.only:
        mutants = [it for it in mutants if any(part in it.name for part in options.only)]
    if not mutants:
        sys.exit("No mutant's name holds that text.")
    here = outcomes_in(ROOT, mutants, options)
    record = {str(ROOT): here}
    unexplained = report_survivors(here)
    print_table("This checkout", here)
    for checkout in options.beside:
        pairs = counterparts(checkout, mutants)
        if not pairs:
            print(f"\n{checkout} has none of these mutants")
            continue
        there = outcomes_in(checkout, list(dict.fromkeys(pairs.values())), options)
        record[str(checkout)] = {mutant: there[other] for mutant, other in pairs.items()}
        print_table(f"{checkout}, on the mutants that it shares", record[str(checkout)])
        print_table("This checkout, on the same", {mutant: here[mutant] for mutant in pairs})
    if options.json:
        named = {path: {it.name: one for it, one in all.items()} for path, all in record.items()}
        options.json.write_text(json.dumps(named, indent=1))
    if unexplained:
        sys.exit(f"\n{unexplained} of {len(mutants)} mutants are not accounted for.")
