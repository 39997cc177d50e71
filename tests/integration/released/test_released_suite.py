"""The suite replays the cases that c4b4ecf saved, takes over its folders, and has its tests."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from locations import DATA

from fpcheck.reports import report

RELEASED = DATA / "c4b4ecf"
SAVED_CASES = "find- or engine-float8"  # for -k: a replay's id holds the name of its file
LONG_PLANES = "every_gradient and float16"  # the docs leave these out with -k


@pytest.fixture
def suite(tmp_path):
    """Runs the suite in a folder that holds the released reports, and my_engine.py."""
    for folder in ("files", "reports"):
        shutil.copytree(RELEASED / folder, tmp_path, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "cases", tmp_path / "cases")

    def run(options, keywords):
        command = [sys.executable, "-m", "pytest", "-q", "--pyargs", "fpcheck.props"]
        command += [*options.split(), "-k", keywords]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def read(path):
    return json.loads(path.read_text())


def test_every_saved_case_replays_under_its_statement(suite, tmp_path):
    """The cases in cases/ are true. Those that the two failed runs saved are not."""
    expected = {
        (read(path).get("statement", "engine-saved"), "sampled")
        for path in (tmp_path / "cases").iterdir()
    }
    expected |= {("associativity-add", "refuted"), ("wipe-as-published", "refuted")}
    for folder in ("failed", "timed-out"):
        shutil.copytree(tmp_path / folder / "finds", tmp_path / "cases", dirs_exist_ok=True)
    replayable = [
        path for path in (tmp_path / "cases").iterdir() if not path.name.startswith("mishap-")
    ]

    finished = suite("--fpcheck-cases cases --fpcheck-report failed", SAVED_CASES)

    assert finished.returncode == 1, finished.stdout + finished.stderr
    replayed = report([tmp_path / "failed"])
    assert {(result.statement, result.verdict) for result in replayed.results} == expected
    assert len(replayed.results) == len(replayable)
    assert replayed.not_run == {}
    # The folder held a released report, so the changes are against that.
    assert read(tmp_path / "failed" / "report.json")["changes"]
    earlier = report([tmp_path / "failed" / "earlier.json"])
    assert earlier.results == report([RELEASED / "reports" / "failed"]).results


@pytest.mark.parametrize(("options", "status"), [("", 1), ("--fpcheck-arithmetic probe.json", 0)])
def test_an_engine_case_fails_unless_the_probes_declaration_is_given(suite, options, status):
    engine = "--fpcheck-engine my_engine:Pairwise --fpcheck-cases engine-failed/finds"
    finished = suite(f"{engine} {options}", SAVED_CASES)
    assert finished.returncode == status, finished.stdout + finished.stderr
    assert re.search(r"^1 (passed|failed)", finished.stdout, re.MULTILINE)


def test_a_night_carries_nothing_over_from_other_code(suite, tmp_path):
    """The released night left a check undone, so the same code would carry its proof over."""
    options = "--fpcheck-format float16 --fpcheck-activation relu --fpcheck-report night"
    finished = suite(f"{options} --fpcheck-hours 0.01", "(test_proof and twin) or long_line")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    (proof,) = read(tmp_path / "night" / "report.json")["results"]
    assert (proof["test"], proof["verdict"]) == ("test_proof[twin-float16]", "proved")
    assert not proof["carried"]
    assert (tmp_path / "night" / "earlier.json").exists()


def test_keywords_select_the_same_tests(suite):
    finished = suite("--collect-only --fpcheck-hours 1", f"not ({LONG_PLANES})")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    collected = re.findall(r"::(test_\w+)\[(.*)\]", finished.stdout)
    released = read(RELEASED / "commands.json")["tests"]
    assert set(released) - {name for name, _ in collected} == set()
    # Six activations in each of float16 and bfloat16.
    assert "(12 deselected)" in finished.stdout
