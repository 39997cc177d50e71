"""A pytest plugin with which night.py meters a night's worker, in this checkout or the first one.

It keeps every so-manieth test of each property, and writes a line of JSON for each task. A task's
CPU time runs from the end of the one before, less what the metering itself takes.
"""

import fcntl
import hashlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import hypothesis
import night_tables
import numpy as np
import pytest

import fpcheck

if Path(fpcheck.__path__[0], "harness").is_dir():
    from fpcheck.harness.sessions import JOB
else:  # in the first release
    from fpcheck.sessions import JOB

STRIDE = int(os.environ["NIGHT_STRIDE"])
TURNS = Path(os.environ["NIGHT_TURNS"])  # two nights take turns, and so meet the same load


class Meter:
    def __init__(self):
        self.stands_for = {}  # how many tests, by the name of each that is kept
        self.rounds = Counter()
        self.seen = set()
        self.last_table = None
        self.counted_until = time.process_time()
        self.begin_task()

    def begin_task(self):
        self.drawn, self.distinct, self.tables = 0, 0, []

    def note(self, case):
        started = time.process_time()
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            digest = hashlib.sha256(repr((self.test, case)).encode()).digest()[:8]
        self.drawn += 1
        self.distinct += digest not in self.seen
        self.seen.add(digest)
        if self.test.startswith("test_theorem_3_1[float32") and "arithmetic" not in case:
            measures = night_tables.measures(case["problem"], case["depth"], self.last_table)
            self.tables.append(measures)
            self.last_table = case["problem"]
        self.counted_until += time.process_time() - started

    def end_task(self, item):
        told = defaultdict(list)
        for name, value in item.user_properties:
            told[name].append(value)
        line = {
            "test": item.name,
            "file": item.path.stem,
            "round": self.rounds[item.nodeid],
            "tests": len(self.stands_for),
            "stands_for": self.stands_for[item.nodeid],
            "seconds": time.process_time() - self.counted_until,
            "cases": sum(result["cases"] for result in told["fpcheck"]),
            "passed": all(result["passed"] for result in told["fpcheck"]),
            "drawn": self.drawn,
            "distinct": self.distinct,
            "tables": self.tables,
        }
        with Path("tasks.jsonl").open("a") as file:
            file.write(json.dumps(line) + "\n")
        self.rounds[item.nodeid] += 1
        self.begin_task()
        self.counted_until = time.process_time()


METER = Meter()
REAL_GIVEN = hypothesis.given


def given(*strategies, **named):
    """Both checkouts draw their cases through a function of one `example`."""

    def decorate(test):
        def check(example):
            if isinstance(example, dict):
                METER.note(example)
            test(example)

        return REAL_GIVEN(*strategies, **named)(check)

    return decorate


hypothesis.given = given


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    yield
    by_property = defaultdict(list)
    for item in items:
        if item.stash[JOB].kind == "fuzz":
            by_property[item.path.stem, item.name.partition("[")[0]].append(item)
    items.clear()
    for (_, name), tests in by_property.items():
        first = hashlib.sha256(name.encode()).digest()[0] % min(STRIDE, len(tests))
        kept = sorted(tests, key=lambda test: test.name)[first::STRIDE]
        METER.stands_for |= {test.nodeid: len(tests) / len(kept) for test in kept}
        items += kept


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    METER.test = item.name
    with TURNS.open("a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        try:
            return (yield)
        finally:
            METER.end_task(item)
