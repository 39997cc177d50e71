"""The installed suite, run from another folder as a user would."""

import re

import pytest

NARROW = ["--pyargs", "fpcheck.props", "--fpcheck-format=e4m3", "--fpcheck-activation=tanh"]
BROKEN = """
from fpcheck.reference.constructions.flat_tail import builders
real = builders.gradient_terms
builders.gradient_terms = lambda d, z, h, g, b: real(d, z, h, [min(it, 1.0) for it in g], b)
"""


def test_a_parallel_run_ends_with_the_table(pytester):
    result = pytester.runpytest_subprocess(*NARROW, "-n2", "-k", "theorem_3_1", "--fpcheck-seed=5")
    assert result.ret == 0
    result.stdout.re_match_lines(
        [
            r"statement +formats +activations +verdict +cases +inputs",
            r"theorem-3.1 +e4m3 +tanh +exhausted: every x, d = 1 +7 +1,463",
            r"theorem-3.1 +e4m3 +tanh +sampled +30 ",
            r"Limit: a value takes at most 4,096 output units",
            r"Repeat this run with --fpcheck-seed 5",
        ]
    )


def test_a_failure_prints_a_shrunk_case_that_reproduces(pytester):
    pytester.makepyfile(broken=BROKEN)
    selection = ["-p", "broken", "-k", "theorem_3_1 and not whole", "--fpcheck-seed=0"]
    result = pytester.runpytest_subprocess(*NARROW, *selection)
    assert result.ret == 1
    result.stdout.re_match_lines([r"theorem-3.1 +e4m3 +tanh +refuted \(FAILED\)"])
    program = re.search(r"^from fpcheck.*?^\)", result.stdout.str(), re.S | re.M)[0]
    assert re.search(r"x=\[\[0.0]], f=\[0.0], h=\[-?[12].0], g=\[\[[\d.]+]]", program)
    assert pytester.runpython_c(program).ret == 0
    assert (
        "Refuted: wrong gradient" in pytester.runpython_c(f"import broken\n{program}").stderr.str()
    )


def test_a_format_outside_the_theorems_does_not_pass(pytester):
    selection = ["--fpcheck-format=e4m3fn", "--fpcheck-activation=relu", "-k", "theorem_3_1"]
    result = pytester.runpytest_subprocess("--pyargs", "fpcheck.props", *selection)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["theorem-3.1 *unknown (FAILED)*"])


@pytest.mark.parametrize("option", ["format=float17", "activation=x+", "effort=0", "seed=one"])
def test_a_bad_option_is_a_usage_error(pytester, option):
    result = pytester.runpytest_subprocess(f"--fpcheck-{option}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Traceback" not in result.stderr.str()


def test_a_seed_draws_the_same_cases_whatever_is_imported_later(pytester):
    program = """
    from hypothesis import strategies as st
    from fpcheck.harness.runner import Runner
    first = Runner(7, 1, print).examples(st.integers(0, 2**32), 200)
    import fpcheck.props.test_theorems, fpcheck.props.conftest, fpcheck.audit, fpcheck.reports
    assert Runner(7, 1, print).examples(st.integers(0, 2**32), 200) == first
    """
    assert pytester.runpython(pytester.makepyfile(program)).ret == 0


def test_other_suites_see_nothing(pytester):
    pytester.makepyfile("import sys\ndef test_light(): assert 'numpy' not in sys.modules")
    result = pytester.runpytest_subprocess("-q")
    assert result.ret == 0
    assert "fpcheck" not in result.stdout.str()
