"""The cases of a night for each CPU second, beside those of the first release.

    python benchmarks/night.py FOLDER [--stride N]      # FOLDER holds the source of release c4b4ecf

It runs a real night in each checkout, on one worker each, and the two take turns test by test. The
figures are of the first round after the opening one, as nearly all of a night is such rounds.
For Theorem 3.1 in float32, today's round is cut to a quarter. Of all properties, every Nth test is
run, and stands for N.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import night_tables

HERE = Path(__file__).resolve().parent
ALL_PROPERTIES = "test"
NEW_FILES_WITH_OLD_NAMES = ("test_portable", "test_latched")
PART_OF_A_ROUND = 0.25
THEOREM_IN_FLOAT32 = "test_theorems and test_theorem_3_1[float32"


def start_night(checkout, folder, keywords, stride, effort):
    folder.mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(checkout / "src"), str(HERE)]),
        "NIGHT_STRIDE": str(stride),
        "NIGHT_TURNS": str(folder.with_name("turns")),
    }
    options = [
        "-n1",
        "--fpcheck-hours=2",
        "--fpcheck-seed=1",
        f"--fpcheck-effort={effort}",
        "-p",
        "night_meter",
        "-k",
        keywords,
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        checkout / "props",
        "-p",
        "no:cacheprovider",
        *options,
    ]
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)


def later_round(folder):
    """The tasks of round 1, once the next round has begun."""
    file = folder / "tasks.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    if not lines or json.loads(lines[-1])["round"] < 2:
        return None
    tasks = list(map(json.loads, lines))
    assert all(task["passed"] for task in tasks), "a property failed"
    return [task for task in tasks if task["round"] == 1]


def two_nights(release, keywords, stride, effort_today=1):
    """A later round of the release, and one of this checkout."""
    with tempfile.TemporaryDirectory() as scratch:
        before, after = Path(scratch, "release"), Path(scratch, "today")
        nights = {
            before: start_night(release, before, keywords, stride, effort=1),
            after: start_night(HERE.parent, after, keywords, stride, effort_today),
        }
        rounds = dict.fromkeys(nights)
        try:
            while None in rounds.values():
                time.sleep(1)
                for folder, night in nights.items():
                    if rounds[folder] is None and night.poll() is not None:
                        sys.exit((folder / "log").read_text())
                    if rounds[folder] is None and (tasks := later_round(folder)):
                        rounds[folder] = tasks
                        night.terminate()
        finally:
            for night in nights.values():
                night.terminate()
                night.wait()
        return tuple(rounds.values())


def total(tasks, key):
    return sum(task[key] * task["stands_for"] for task in tasks)


def rate(tasks):
    return total(tasks, "cases") / total(tasks, "seconds")


def grouped(tasks, key):
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return groups


def print_rates(title, before, after):
    """`before` and `after` are whole rounds."""
    print(
        f"{title}: {rate(before):.1f} and {rate(after):.1f} cases a CPU second, "
        f"{rate(after) / rate(before):.2f} times as many"
    )
    shares = [total(tasks, "distinct") / total(tasks, "drawn") for tasks in (before, after)]
    print(f"  distinct among the drawn cases: {shares[0]:.1%} and {shares[1]:.1%}")
    cost = {
        task["test"]: task["seconds"] / task["cases"]
        for task in after
        if task["cases"] and task["file"] not in NEW_FILES_WITH_OLD_NAMES
    }
    shared = [task for task in before if task["test"] in cost]
    today = sum(task["cases"] * task["stands_for"] * cost[task["test"]] for task in shared)
    print(f"  by speed alone, in the release's mix: {total(shared, 'seconds') / today:.2f} times")


def print_shares(before, after, key):
    """For each group of tests: its share of the time, its cases an hour, and the time of one."""
    rounds = [(grouped(tasks, key), total(tasks, "seconds")) for tasks in (before, after)]
    for name in sorted(rounds[1][0]):
        columns = []
        for groups, seconds in rounds:
            cases, own = total(groups[name], "cases"), total(groups[name], "seconds")
            each = 1000 * own / cases if cases else 0
            columns.append(f"{own / seconds:6.1%} {3600 * cases / seconds:9,.0f} {each:6.1f} ms")
        print(f"  {name:50}", " |".join(columns))


def print_tables(before, after):
    old, new = (
        night_tables.means([table for task in tasks for table in task["tables"]])
        for tasks in (before, after)
    )
    for name in old:
        print(f"  {name:50} {old[name]:8.3f} | {new[name]:8.3f}")


def property_of(task):
    return f"{task['file']}::{task['test'].partition('[')[0]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder with the first release's source")
    parser.add_argument("--stride", type=int, default=11)
    arguments = parser.parse_args()
    release = arguments.release.resolve()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nights are ended too

    before, after = two_nights(release, THEOREM_IN_FLOAT32, stride=1, effort_today=PART_OF_A_ROUND)
    in_a_round = total(before, "cases"), total(after, "cases") / PART_OF_A_ROUND
    print_rates("Theorem 3.1 in float32", before, after)
    print_shares(before, after, lambda task: task["test"])
    print_tables(before, after)

    before, after = two_nights(release, ALL_PROPERTIES, arguments.stride)
    print_rates("All properties", before, after)
    old, new = (
        3600 * cases / total(tasks, "seconds")
        for cases, tasks in zip(in_a_round, (before, after), strict=True)
    )
    print(
        f"  Theorem 3.1 in float32 alone: {old:,.0f} and {new:,.0f} an hour, {new / old:.1f} times"
    )
    print_shares(before, after, lambda task: task["file"])
    print_shares(before, after, property_of)


if __name__ == "__main__":
    main()
