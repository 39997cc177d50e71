"""Plain Hypothesis tests, and tests that are no property, in a report, a shard and a night."""

import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fpcheck.reports import report

HEAD = """
import os, unittest
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from fpcheck.properties import for_all

few = settings(max_examples=5, derandomize=True, deadline=None, phases=[Phase.generate])

def see(name, n):
    with open(f"{name}.txt", "a") as seen:
        print(n, file=seen)
"""
SOUND = """
class Sound(unittest.TestCase):
    @few
    @given(st.integers())
    def test_method(self, n): see("method", n)

class SoundMachine(RuleBasedStateMachine):
    @rule(n=st.integers())
    def step(self, n): see("machine", n)

TestSound = SoundMachine.TestCase
TestSound.settings = settings(few, stateful_step_count=2)

@mock.patch("os.getlogin", print)
@few
@given(st.integers())
def test_patched(n): see("patched", n)

@pytest.mark.xfail(False, reason="not here")
@for_all("sound", examples=5, n=st.integers())
def test_sound(n): pass

@pytest.mark.xfail(strict=True)
@for_all("known", n=st.integers())
def test_known(n): assert False

def test_plain(): assert False
"""
BROKEN = """
class Broken(unittest.TestCase):
    @few
    @given(st.integers())
    def test_method(self, n): self.fail("wrong")

    @few
    @given(st.integers())
    def test_skips(self, n): self.skipTest("not today")

class BrokenMachine(RuleBasedStateMachine):
    @rule()
    def step(self): raise AssertionError("a bad step")

TestBroken = BrokenMachine.TestCase
TestBroken.settings = few

@pytest.fixture
def leaking():
    yield
    raise RuntimeError("a leak")

@settings(few, suppress_health_check=list(HealthCheck))
@given(n=st.integers())
def test_teardown(leaking, n): pass

@given(n=st.integers())
def test_typo(no_such, n): pass

@for_all("its-own-id", n=st.integers())
@pytest.mark.usefixtures("no_such")
def test_property_typo(n): pass

@given(st.integers())
async def test_async(n): pass
"""
SOUND_STATEMENTS = {
    "test_mine.py::Sound::test_method",
    "test_mine.py::TestSound::runTest",
    "test_mine.py::test_patched",
    "sound",
}


def verdicts(found):
    return {line.statement: line.verdict for line in found.results}


def test_a_night_runs_every_kind_afresh_and_puts_each_failure_on_its_statement(pytester):
    def has_had_three_rounds():
        if not Path("r/report.json").exists():
            return False
        return sum(line.rounds >= 3 for line in report(["r"]).results) == len(SOUND_STATEMENTS)

    pytester.makepyfile(test_mine=HEAD + SOUND + BROKEN)
    command = [sys.executable, "-m", "pytest", "test_mine.py", "-vv", "--fpcheck-report=r"]
    command += ["--fpcheck-hours=0.05", "--fpcheck-seed=1"]
    with (
        Path("log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as night,
    ):
        while night.poll() is None and not has_had_three_rounds():
            time.sleep(0.1)
        night.terminate()

    found = report(["r"])
    assert {line.statement for line in found.results if line.passed} == SOUND_STATEMENTS
    counted = [line for line in found.results if line.passed and line.statement != "sound"]
    assert all(line.cases == 5 * line.rounds >= 15 for line in counted)
    for name, most_in_a_round in (("method", 5), ("patched", 5), ("machine", 10)):
        assert len(set(Path(f"{name}.txt").read_text().split())) > most_in_a_round
    failures = {failure.statement: failure.message for failure in found.finds.values()}
    assert failures == {
        "test_mine.py::Broken::test_method": "AssertionError: wrong",
        "test_mine.py::TestBroken::runTest": "AssertionError: a bad step",
        "test_mine.py::test_teardown": "RuntimeError: a leak",
        "test_mine.py::test_typo": "fixture 'no_such' not found",
        "its-own-id": "fixture 'no_such' not found",
    }
    assert verdicts(found).keys() == SOUND_STATEMENTS | failures.keys()
    assert verdicts(found)["test_mine.py::Broken::test_method"] == "refuted"
    for failure in found.finds.values():
        assert f"FAILED {failure.tests[0]} - {failure.message}" in Path("log").read_text()
    assert found.not_run == {"test_mine.py::Broken::test_skips": "not today"}
    assert found.left_out == {
        "test_mine.py::test_known": "it is marked xfail",
        "test_mine.py::test_async": "it is an async test",
        "test_mine.py::test_plain": "it is neither a @for_all nor a @given test",
    }


def test_a_report_tells_of_another_test_that_failed_and_not_of_an_expected_failure(pytester):
    pytester.makepyfile(test_mine=HEAD + SOUND)
    run = pytester.runpytest("--fpcheck-report=r")
    run.assert_outcomes(passed=4, failed=1, xfailed=1)
    run.stdout.fnmatch_lines(["1 other test failed. Among the properties: No failure in *"])
    found = report(["r"])
    assert verdicts(found) == dict.fromkeys(SOUND_STATEMENTS, "sampled")
    assert (found.status, found.other_failures) == (1, ["test_mine.py::test_plain"])
    assert len(ElementTree.parse("r/junit.xml").findall(".//failure")) == 1
    assert found.left_out == {"test_mine.py::test_known": "it is marked xfail"}
    assert list(Path().glob(".fpcheck/cases/*")) == []


def test_tests_that_crash_their_workers_are_failures_of_their_own(pytester):
    pytester.makepyfile(
        test_mine="""
        import os
        from hypothesis import given, strategies as st

        @given(st.integers())
        def test_1(n): os._exit(1)

        @given(st.integers())
        def test_2(n): os._exit(1)
        """
    )
    pytester.runpytest_subprocess("-n1", "--fpcheck-report=r").assert_outcomes(failed=2)
    statements = [failure.statement for failure in report(["r"]).finds.values()]
    assert sorted(statements) == ["test_mine.py::test_1", "test_mine.py::test_2"]


def test_shards_share_the_given_tests_and_count_what_they_leave_out(pytester):
    plain = "@pytest.mark.parametrize('n', range(30))\ndef test_many(n): pass"
    pytester.makepyfile(test_mine=HEAD + SOUND + plain)
    passed = []
    for shard in ("1/2", "2/2"):
        run = pytester.runpytest("-rp", f"--fpcheck-shard={shard}")
        assert run.ret == pytest.ExitCode.OK
        run.stdout.fnmatch_lines(["Left out, it is neither *: 31 tests in test_mine.py"])
        passed += [line for line in run.outlines if line.startswith("PASSED")]
    assert len(passed) == len(set(passed)) == len(SOUND_STATEMENTS)


def test_an_engine_run_says_what_it_leaves_out(pytester):
    pytester.makepyfile(test_mine=HEAD + SOUND)
    run = pytester.runpytest_subprocess("test_mine.py", "--fpcheck-engine=reference")
    assert run.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    run.stdout.fnmatch_lines(["Left out, --fpcheck-engine *: 6 tests in test_mine.py"])
