"""`pytest --fpcheck-engine` as a user runs it."""

import json

import pytest
from locations import DATA


def test_a_failure_is_saved_and_replays_first(suite, pytester):
    pytester.makepyfile(mine="from sample_engines import ReversedBackward as Engine")
    options = "--fpcheck-format=fp32", "-v", "-k", "random or saved"
    result = suite("mine:Engine", *options, "-n2")
    assert result.ret == 1
    result.stdout.re_match_lines(
        [
            "Likely cause: the backward sum runs in reverse",
            r"In float32, widths 1-3, batch 1: backward\[0, 0\] is .*, expected ",
            r"Saved as .*\.fpcheck/cases/find-engine-random-\w+\.json",
        ]
    )
    result = suite("mine:Engine", *options)
    result.stdout.re_match_lines([r".*test_saved_case.* FAILED", r".*random.* FAILED"])
    pytester.makepyfile(mine="from sample_engines import Plain as Engine")
    (pytester.path / ".fpcheck/cases/engine-float32-torn.json").write_text('{"version": 1, "tri')
    result = suite("mine:Engine", *options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*torn.json: not JSON*mend or delete it"])


def test_a_slow_engine_does_not_fail_on_the_large_case_of_another(suite, pytester):
    zeros = ["0*256"] * 256
    trial = {"format": "float16", "activation": "relu", "x": zeros, "upstream": zeros}
    trial["layers"] = [{"weights": zeros, "bias": zeros[0]}]
    case = {"version": 1, "engine": "other:Engine", "cause": "", "trial": trial}
    (pytester.path / "engine-float16-large.json").write_text(json.dumps(case))
    options = "--fpcheck-cases=.", "--fpcheck-engine-timeout=1", "-k", "saved"
    suite("sample_kernels:Slow", *options).assert_outcomes(skipped=1)


def test_a_saved_case_of_version_1_replays(suite):
    options = "--fpcheck-format=fp32", f"--fpcheck-cases={DATA}", "-k", "saved"
    suite("reference", *options).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("engine", "family", "words"),
    [
        ("Crashing", "batches", "crashed its process"),
        ("Hanging", "widths", "gave no answer in 3 s"),
    ],
)
def test_the_run_outlives_its_engine(suite, engine, family, words):
    options = "--fpcheck-format=e5m2", "--fpcheck-engine-timeout=3", "-k", f"{family} or drawn"
    result = suite(f"sample_engines:{engine}", *options)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([f"Likely cause: the engine {words}*"])


def test_the_closing_table_says_which_shapes_were_covered_and_which_not(suite):
    options = "--fpcheck-format=bf16", "--fpcheck-effort=0.2", "-k", "tiles"
    result = suite("sample_kernels:Slow", *options)
    result.assert_outcomes(passed=1)
    result.stdout.re_match_lines(
        [
            "Shapes, as batch × terms of a sum × units:",
            r"  engine-tiles in bf16: covered \d+ shapes in both passes, up to \d+×\d+×\d+",
            r"  engine-tiles in bf16: not run: \d+ of \d+ large trials, .* has no time for them",
        ]
    )


def test_a_fault_of_size_fails_the_run_with_no_declaration_too(suite, pytester):
    pytester.makepyfile(
        mine="""
        import numpy as np
        from fpcheck.reference import ReferenceEngine

        class Engine(ReferenceEngine):
            def forward(self, network, x):
                is_large = len(x) >= 32 and network.inputs >= 64 and network.outputs >= 32
                return np.where(is_large, 0.0, super().forward(network, x))
        """
    )
    result = suite("mine:Engine", "--fpcheck-format=bf16", "-k", "tiles")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "Likely cause: *every wrong result is 0 (it takes widths of 64-32 and a batch of 32)",
            "Before shrinking, with widths *: * results are wrong, within *",
        ]
    )


def test_a_night_that_ends_while_a_crash_is_shrunk_reports_it(suite, pytester):
    pytester.makepyfile(
        mine="""
        import os, pathlib, time

        if pathlib.Path("crashed").exists():
            pathlib.Path("shrinking").touch()
            time.sleep(600)

        class Engine:
            formats = ("float16",)

            def forward(self, network, x):
                pathlib.Path("crashed").touch()
                os.abort()
        """
    )
    pytester.makeconftest(
        """
        import os, time

        def pytest_configure(config):
            '''The controller's time is up as soon as the shrinking has begun.'''
            if not hasattr(config, "workerinput"):
                real = time.monotonic
                time.monotonic = lambda: real() + (360 if os.path.exists("shrinking") else 0)
        """
    )
    result = suite("mine:Engine", "--fpcheck-hours=0.1", "-k", "batches")
    report = json.loads((pytester.path / "fpcheck-report/report.json").read_text())
    assert result.ret == 1
    (failure,) = report["finds"]
    assert failure["message"].startswith("the engine crashed its process")


@pytest.mark.parametrize(
    ("engine", "option", "words"),
    [
        ("nowhere:Engine", "-q", "does not load: it raised ModuleNotFoundError"),
        ("tensorflow", "-q", "unknown engine"),
        ("os.path:basename", "-q", "has no method forward"),
        ("sample_engines:WideSums", "--fpcheck-format=e4m3", "does not support float8_e4m3"),
        (
            "sample_engines:UnroundedBetweenLayers",
            "--fpcheck-activation=elu",
            "does not support elu",
        ),
        ("reference", "--fpcheck-arithmetic=oracles.py", "not JSON"),
    ],
)
def test_a_bad_engine_is_a_usage_error(suite, engine, option, words):
    result = suite(engine, option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Traceback" not in result.stderr.str()
    assert words in result.stderr.str()


def test_a_bare_function_is_told_how_it_was_judged_and_what_did_not_run(suite, pytester):
    pytester.makepyfile(
        mine="""
        def matmul(a, b):
            assert a.itemsize == 2 and b.flags.c_contiguous, "no kernel for this"
            return a.astype("float32") @ b.astype("float32")
        """
    )
    result = suite("mine:matmul", "-k", "test_format or test_operands")
    assert result.ret == 0
    result.stdout.fnmatch_lines_random(
        [
            "*In fp16 bf16: The function gave each product*fpcheck added the bias*",
            "*In fp16 bf16: With no declaration, it is held to sums in float32*",
            "*In fp16 bf16: Its results are judged in float32.",
            "Not run, the function does not take float32: it raised AssertionError*",
            "Not run, when b is transposed in memory, the function raised*",
        ]
    )
