"""A pytest plugin that tries mutants on the properties of one checkout.

It first runs each test once on the real code. That warms the process, and shows which tests reach
which sites. Each mutant then gets a fork of it, and runs only the tests that reach its own site.
"""

import gc
import itertools
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from tqdm import tqdm

from mutation import evidence, patching
from mutation.areas import Mutant
from mutation.patching import PROBES

PLAN = "FPCHECK_MUTANTS_PLAN"  # the variable that names the file of the plan
MORE_MEMORY = 2**31  # bytes that a mutant may add to the address space
# A test that takes this much more CPU time than it did on the real code has timed out.
SLOWDOWN, MORE_SECONDS = 10, 10


class Surveyed(NamedTuple):
    """One test on the real code."""

    item: pytest.Item
    seconds: float
    runs: Counter
    changes: Counter
    results: list


class _EveryBug:
    """A failure that counts as known is not shrunk."""

    def __contains__(self, bug):
        return True


def _set_task(item, seed):
    if "fpcheck.harness.jobs" in sys.modules:
        from fpcheck.harness.jobs import Task
        from fpcheck.harness.sessions import TASK
    else:  # release c4b4ecf
        from fpcheck.sessions import TURN as TASK
        from fpcheck.sessions import Turn as Task
    item.stash[TASK] = Task(seed=seed, known_bugs=_EveryBug())


def _kind_of_failure(report):
    """A property's assertion refutes. A refusal or any other error leaves the verdict unknown."""
    results = [value for key, value in report.user_properties if key == "fpcheck"]
    if not results:
        return "crash", str(report.longrepr).strip().splitlines()[-1]
    note = str(results[-1].get("note"))
    if results[-1]["verdict"] == "refuted":
        return "assertion", note
    if note.startswith(("NotCovered", "BadInput", "nothing was compared")):
        return "refusal", note
    return "crash", note


def _in_order(tests, mutant):
    """Each property gets an equal share of the time, and takes its cells in a seeded order."""
    shuffled = random.Random(mutant.name).sample(tests, len(tests))
    spent, finish_times = defaultdict(float), {}
    for test in shuffled:
        owner = test.item.nodeid.partition("[")[0]
        spent[owner] += test.seconds
        finish_times[test.item] = spent[owner]
    return sorted(tests, key=lambda test: finish_times[test.item])


def _limit_memory():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _last_word_of_a_fork(work, *arguments):
    """Call `work` with these and a pipe. Returns the last that it sent, and its exit status."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    fork = context.Process(target=work, args=(*arguments, sender))
    fork.start()
    sender.close()
    last = None
    with receiver, suppress(EOFError):
        while True:
            last = receiver.recv()
    fork.join()
    return last, fork.exitcode


class Trial:
    def __init__(self, plan):
        self.mutants = [Mutant(*fields) for fields in plan["mutants"]]
        self.seed, self.budget = plan["seed"], plan["budget"]
        self.outcomes_file = Path(plan["outcomes"])
        self.failure = None

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failure = _kind_of_failure(report)

    def run(self, item, seed):
        """The kind and the text of the test's failure, or None if it passes."""
        self.failure = None
        evidence.SEEN.clear()
        item.user_properties.clear()
        _set_task(item, seed)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return self.failure

    def survey(self, items):
        patching.install(self.mutants, changed=False)
        tests = []
        for item in tqdm(items, "the real code", disable=None, leave=False):
            patching.clear_caches()
            PROBES.clear()
            started = time.process_time()
            if failure := self.run(item, self.seed):
                pytest.exit(f"{item.nodeid} fails with no mutant: {failure[1]}", returncode=2)
            seconds = time.process_time() - started
            counts = PROBES.runs.copy(), +PROBES.changes
            tests.append(Surveyed(item, seconds, *counts, results=list(evidence.SEEN)))
        patching.restore()
        patching.clear_caches()
        PROBES.clear()
        return tests

    def schedule(self, mutant, tests):
        """Pairs of a test and a seed: first the survey's cases, and then fresh ones without end."""
        reaching = _in_order([test for test in tests if test.runs[mutant.name]], mutant)
        yield from ((test, self.seed) for test in reaching if test.changes[mutant.name])
        for seed in itertools.count(self.seed + 1) if reaching else ():
            yield from ((test, seed) for test in reaching)

    def hunt(self, mutant, tests, pipe):
        """In the fork. Before each test it sends the outcome that holds if that test never ends."""
        _limit_memory()
        patching.install([mutant], changed=True)
        started, ran, compared = time.process_time(), 0, Counter()
        for test, seed in self.schedule(mutant, tests):
            seconds = time.process_time() - started
            if seconds > self.budget:
                break
            limit = SLOWDOWN * test.seconds + MORE_SECONDS
            pipe.send(
                {
                    "kill": "crash",
                    "test": test.item.nodeid,
                    "seconds": seconds,
                    "limit": limit,
                    "seed": seed,
                }
            )
            signal.setitimer(signal.ITIMER_PROF, limit)  # its signal ends the process
            if failure := self.run(test.item, seed):
                outcome = {"kill": failure[0], "test": test.item.nodeid, "note": failure[1][:200]}
                pipe.send(outcome | {"seconds": time.process_time() - started, "seed": seed})
                return
            ran += 1
            if seed == self.seed:
                compared += evidence.compare(test.results, evidence.SEEN)
        counts = {"tests": ran, "runs": PROBES.runs.total(), "changes": PROBES.changes.total()}
        pipe.send({"kill": None, "evidence": counts | dict(sorted(compared.items()))})

    def run_real_code(self, item, seed, pipe):
        pipe.send(self.run(item, seed))

    def outcome_of(self, mutant, tests):
        outcome, status = _last_word_of_a_fork(self.hunt, mutant, tests)
        if outcome is None or status > 0:
            pytest.exit(f"{mutant.name} could not be tried", returncode=2)
        if status == -signal.SIGPROF:
            outcome |= {"kill": "time-out", "seconds": outcome["seconds"] + outcome["limit"]}
        if outcome["kill"] and outcome["seed"] != self.seed:  # the survey has not run these cases
            (item,) = (test.item for test in tests if test.item.nodeid == outcome["test"])
            failure, status = _last_word_of_a_fork(self.run_real_code, item, outcome["seed"])
            if failure or status:
                message = f"{item.nodeid} fails with no mutant, from the seed {outcome['seed']}"
                pytest.exit(message, returncode=2)
        reaching = sum(bool(test.runs[mutant.name]) for test in tests)
        return outcome | {"mutant": mutant, "reaching": reaching}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed or not session.items:
            pytest.exit("the properties could not be collected", returncode=2)
        tests = self.survey(session.items)
        gc.freeze()  # a fork then copies fewer pages
        for mutant in tqdm(self.mutants, "mutants", disable=None, leave=False):
            outcome = self.outcome_of(mutant, tests)
            with self.outcomes_file.open("a") as file:
                print(json.dumps(outcome), file=file)
        return True


def pytest_configure(config):
    plan = json.loads(Path(os.environ[PLAN]).read_text())
    if plan["gathers_evidence"]:
        evidence.watch_results()
    config.pluginmanager.register(Trial(plan))
