"""A user's own `@for_all` and `@given` tests: in a plain run, in a night, and replayed."""

import json
import re
import sys
import time

import pytest

LAWS = '''
import os

import pytest
from hypothesis import assume, given, settings, strategies as st

from fpcheck.properties import for_all, in_formats
from fpcheck.strategies import floats


@for_all("sums-commute", over=in_formats("fp16", "e5m2"), examples=20, a=floats, b=floats)
def test_commutes(fmt, a, b):
    """a + b is b + a."""
    assert fmt.round(a + b) == fmt.round(b + a)


@for_all("sums-grow", over=in_formats("fp16"), a=floats)
def test_grows(fmt, a):
    assume(a > 0)
    assert fmt.round(a + 1) > a or os.environ.get("MENDED")


@pytest.mark.skip(reason="not today")
@for_all("skipped", n=st.integers())
def test_skipped(n):
    assert False


@settings(max_examples=10, derandomize=True)
@given(st.integers())
def test_given(n):
    with open("seen.txt", "a") as seen:
        print(n, file=seen)


class TestInAClass:
    @settings(max_examples=5)
    @given(n=st.integers())
    @pytest.mark.parametrize("factor", [1, 2])
    def test_method(self, factor, n):
        assert n * factor == factor * n


@given(st.integers())
def test_given_and_false(n):
    assert n < 100 or os.environ.get("MENDED")


def test_plain():
    assert False
'''


@pytest.fixture
def laws(pytester):
    pytester.makepyfile(test_laws=LAWS)
    return pytester


def test_a_failure_is_printed_saved_and_replayed_first(laws, monkeypatch):
    options = "-v", "-k", "commutes or grows or skipped", "--fpcheck-seed=1"
    first = laws.runpytest_subprocess(*options)
    first.assert_outcomes(passed=2, failed=1, skipped=1)
    first.stdout.re_match_lines([r"sums-commute +.* sampled +40 ", r"sums-grow .* refuted"])

    program = re.search(r"^from test_laws import.*?^\)", first.stdout.str(), re.S | re.M)[0]
    ending = laws.runpython_c(program)
    assert "AssertionError" in ending.stderr.str()

    (saved,) = laws.path.glob(".fpcheck/cases/*")
    second = laws.runpytest_subprocess(*options)
    ran = [line for line in second.outlines if line.startswith("test_laws.py::")]
    assert ran[0].startswith(f"test_laws.py::test_grows[{saved.stem}] FAILED")

    monkeypatch.setenv("MENDED", "yes")
    mended = laws.runpytest_subprocess(
        "--pyargs", "fpcheck.props.test_saved", "test_laws.py", *options
    )
    mended.assert_outcomes(passed=4, skipped=1)


def night_of_three_rounds(pytester, *arguments):
    """Its output. It is stopped by what `test_given` has seen, and so on any machine alike."""
    seen, log = pytester.makefile(".txt", seen=""), pytester.path / "log"
    command = [sys.executable, "-m", "pytest", "--fpcheck-hours=0.1", *arguments]
    with log.open("w") as output, pytester.popen(command, output, output) as night:
        while night.poll() is None and len(seen.read_text().split()) < 30:
            time.sleep(0.1)
        night.terminate()
    return log.read_text()


def test_named_files_join_a_night(laws):
    printed = night_of_three_rounds(
        laws,
        *("--pyargs", "fpcheck.props.test_iterates", "test_laws.py", "-k", "laws or contraction"),
        *("--fpcheck-format=e5m2", "--fpcheck-seed=1"),
    )
    report = json.loads((laws.path / "fpcheck-report/report.json").read_text())
    results = {result["statement"]: result for result in report["results"]}
    assert {statement: result["verdict"] for statement, result in results.items()} == {
        "contraction": "sampled",
        "sums-commute": "sampled",
        "sums-grow": "refuted",
        "test_laws.py::test_given": "sampled",
        "test_laws.py::TestInAClass::test_method[1]": "sampled",
        "test_laws.py::TestInAClass::test_method[2]": "sampled",
        "test_laws.py::test_given_and_false": "refuted",
    }
    assert len(report["finds"]) == 2

    given, seen = results["test_laws.py::test_given"], (laws.path / "seen.txt").read_text().split()
    assert given["rounds"] > 1
    assert given["cases"] == 10 * given["rounds"] <= len(seen)
    assert len(set(seen)) > 10  # each round has a seed of its own

    assert "neither a @for_all nor a @given test" in printed
    assert "a + b is b + a." in (laws.path / "fpcheck-report/report.html").read_text()


def test_the_fuzzer_gets_one_hypothesis_test_for_each_property(laws):
    fuzzed = laws.runpytest_subprocess("-m", "hypothesis", "-k", "commutes or grows or skipped")
    fuzzed.assert_outcomes(passed=1, failed=1, skipped=1)
    assert len(list(laws.path.glob(".fpcheck/cases/find-fuzz-*.json"))) == 1
    laws.runpytest_subprocess("-k", "grows and fuzz").assert_outcomes(failed=1)


HEADER = """
import pytest
from hypothesis import example, strategies as st
from fpcheck.properties import for_all
"""


def test_nothing_in_a_declaration_is_silently_ignored(pytester):
    law = '@for_all("law", n=st.integers(0, 3))\ndef test_law(n):\n    assert n != 7\n'
    pytester.makepyfile(
        test_a_example=f"{HEADER}@example(n=7)\n{law}",
        test_b_parameters=f'{HEADER}@pytest.mark.parametrize("n", [7])\n{law}',
        test_c_first=HEADER + law,
        test_d_same_id=HEADER + law,
        test_e_typo=HEADER + law.replace("n=st", "m=st"),
    )
    result = pytester.runpytest_subprocess()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(
        [
            "test_law has @for_all, which takes the place of Hypothesis's decorators*",
            "test_law has @for_all, which cannot be parametrised*",
            "test_d_same_id.py::test_law has the id 'law', and so has test_c_first.py*",
            "*test_law has no argument m",
        ]
    )
    assert "harness" not in result.stdout.str()


def test_the_program_of_a_property_from_a_factory_in_a_subfolder_runs(pytester):
    factory = """
def make(limit):
    @for_all(f"below-{limit}", n=st.integers())
    def law(n):
        assert n < limit
    return law

test_below_5 = make(5)
"""
    pytester.makepyfile(**{"kernels/gpu/test_made": HEADER + factory})
    printed = pytester.runpytest_subprocess().stdout.str()
    program = re.search(r"^import sys.*?^\)", printed, re.S | re.M)[0]
    assert pytester.runpython_c(program).errlines[-1] == "AssertionError"
