"""Whole nights of a few seconds, run and mistreated as a user would."""

import json
import os
import resource
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from xdist.dsession import get_default_max_worker_restart

from fpcheck.reports import report

NARROW = ["--fpcheck-format=e4m3", "--fpcheck-activation=relu", "--fpcheck-report=r"]
BROKEN = """
from fpcheck.reference.networks.dense_engine import DenseEngine
real = DenseEngine.forward
DenseEngine.forward = lambda self, x: real(self, x) + 1
"""
# While the file "hold" is there, a process's third proof says who runs it, and never ends.
HOLDING = """
import os, pathlib, time
proofs = []
def pytest_runtest_call(item):
    proofs.extend([item] * ("proof" in item.name))
    if len(proofs) == 3 and os.path.exists("hold"):
        pathlib.Path(f"held {os.getpid()} {item.name}").touch()
        while os.path.exists("hold"):
            time.sleep(0.05)
"""
PROOFS = ["-p", "holding", "-k", "test_proof and (wipe or twin or sterbenz)"]


PATIENCE = 150  # seconds, after which a night that should have ended fails its test


def heed_ctrl_c():
    """A shell's background job, as CI may be, passes on an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def hours(seconds):
    return f"--fpcheck-hours={seconds / 3600}"


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.fixture
def start(pytester):
    """Starts pytest in a process group of its own."""
    pytester.makepyfile(holding=HOLDING)
    Path("hold").touch()
    started = []

    def run(*options):
        command = [sys.executable, "-m", "pytest", *NARROW, *options]
        with Path("log").open("a") as log:
            started.append(
                subprocess.Popen(
                    command, stdout=log, stderr=log, start_new_session=True, preexec_fn=heed_ctrl_c
                )
            )
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def holder():
    _, pid, test = wait_for(lambda: next(Path().glob("held *"), None)).name.split()
    return int(pid), test


def test_one_bug_is_one_find_that_ends_nothing_and_replays(start, pytester):
    def has_gone_on():
        if Path("r/report.json").exists():
            return any(it.rounds > 1 for it in report(["r"]).results)

    pytester.makepyfile(broken=BROKEN)
    night = start("-k", "test_twin or test_carrier or test_flat_tail", "-p", "broken", hours(600))
    wait_for(has_gone_on)
    night.terminate()
    night.wait(PATIENCE)
    (find,) = report(["r"]).finds.values()
    assert (len(find.tests), "1 failed, 1 passed" in Path("log").read_text()) == (2, True)
    assert len(ElementTree.parse("r/junit.xml").findall(".//failure")) == 1
    saved = [Path(it, find.file) for it in ("r/finds", ".fpcheck/cases")]
    assert [json.loads(it.read_text()) for it in saved] == [find.case] * 2
    assert len(find.case["others"]) == 1
    again = "--pyargs", "fpcheck.props.test_saved"
    assert (start(*again, "-p", "broken").wait(PATIENCE), start(*again).wait(PATIENCE)) == (1, 0)
    assert (len(report(["r"]).results), list(saved[1].parent.iterdir())) == (2, saved[1:])
    assert any("refuted (FAILED), now sampled" in it for it in report(["r"]).changes)


@pytest.mark.parametrize(("ending", "workers"), [(signal.SIGKILL, "-n0"), (signal.SIGINT, "-n1")])
def test_an_ended_night_keeps_its_results_and_the_next_goes_on(start, ending, workers, monkeypatch):
    monkeypatch.setenv("CI", "true")
    night = start(*PROOFS, hours(600), workers)
    _, held = holder()
    os.killpg(night.pid, ending)
    assert night.wait(PATIENCE) != 0
    first = report(["r"])
    assert (first.status, len(first.results), first.not_run[held]) == (3, 2, "the run ended first")
    assert Path("r/report.html").read_text().endswith("</html>")
    if ending == signal.SIGKILL:
        assert start(*PROOFS, hours(600)).wait(PATIENCE) == 0
        second = report(["r"])
        assert {it.test for it in second.results if it.carried} == {it.test for it in first.results}
        assert (second.status, len(second.results)) == (0, 4)
        assert second.runs[0].seed != first.runs[0].seed


def test_a_signal_whose_exception_is_lost_still_ends_the_night(start, pytester):
    pytester.makepyfile(
        deaf="""
        import contextlib, signal
        def pytest_runtest_call():
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
        """
    )
    assert start("-p", "deaf", "-k", "test_flat_tail", hours(600)).wait(PATIENCE) == 2
    assert report(["r"]).runs[0].state == "interrupted"


def test_the_command_of_a_crash_in_a_later_round_meets_it_again(start, pytester):
    pytester.makepyfile(
        late="""
        from fpcheck.harness.sessions import TASK
        def pytest_runtest_call(item):
            if TASK in item.stash and item.stash[TASK].steers:
                raise RuntimeError(f"with the seed {item.stash[TASK].seed}")
        """
    )
    assert start("-p", "late", "-k", "test_flat_tail", hours(600)).wait(PATIENCE) == 1
    (find,) = report(["r"]).finds.values()
    assert start("-p", "late", *shlex.split(find.reproducer)[1:]).wait(PATIENCE) == 1
    assert [it.message for it in report(["fpcheck-repeat"]).finds.values()] == [find.message]


def test_a_killed_worker_is_replaced_and_its_test_is_run_again(start):
    night = start(*PROOFS, hours(600), "-n1")
    pid, held = holder()
    os.kill(pid, signal.SIGKILL)
    assert night.wait(PATIENCE) == 0
    found = report(["r"])
    assert (len(found.results), found.not_run) == (4, {})
    assert f"was lost in {held}" in found.runs[0].notes[0]


def test_a_test_that_outlasts_the_night_is_listed_as_not_run(start):
    start(*PROOFS, hours(8)).wait(PATIENCE)
    found = report(["r"])
    assert (found.runs[0].state, found.finds) == ("finished", {})
    assert list(found.not_run.values()) == ["no time left"] * max(4 - len(found.results), 2)


def test_a_night_replaces_any_number_of_workers(pytester):
    assert get_default_max_worker_restart(pytester.parseconfigure(hours(9), "-n1")) > 10**9
    chosen = pytester.parseconfigure(hours(9), "--fpcheck-report=b", "--max-worker-restart=2")
    assert get_default_max_worker_restart(chosen) == 2


def test_a_failure_that_a_worker_is_shrinking_survives_the_whole_run(start, pytester):
    pytester.makepyfile(
        stuck="""
        import pathlib, time
        from fpcheck.reference.networks.dense_engine import DenseEngine
        def forward(self, x):
            while pathlib.Path("failed").exists():
                time.sleep(0.05)
            pathlib.Path("failed").touch()
            raise ValueError("caf\\udce9")
        DenseEngine.forward = forward
        """
    )
    run = start("--pyargs", "fpcheck.props.test_gadgets", "-k", "test_twin", "-p", "stuck", "-n1")
    wait_for(lambda: list(Path("r/finds").glob("*.json")))
    os.killpg(run.pid, signal.SIGKILL)
    (find,) = report(["r"]).finds.values()
    assert find.message == r"ValueError: caf\udce9"
    assert json.loads(Path(".fpcheck/cases", find.file).read_text()) == find.case


def test_a_worker_sends_any_text_and_a_full_disk_is_no_find(start, pytester):
    pytester.makepyfile(
        odd="""
        import errno
        def pytest_runtest_call(item):
            if "twin" in item.name:
                raise ValueError("caf\\udce9")
            raise OSError(errno.ENOSPC, "No space left on device")
        """
    )
    chosen = "--pyargs", "fpcheck.props.test_gadgets", "-k", "test_twin or test_carrier"
    assert start(*chosen, "-p", "odd", "-n1").wait(PATIENCE) == 3
    found = report(["r"])
    assert [it.message for it in found.finds.values()] == [r"ValueError: caf\udce9"]
    assert ["No space left" in it for it in found.not_run.values()] == [True]
    assert "INTERNALERROR" not in Path("log").read_text()


@pytest.mark.usefixtures("pytester")
def test_a_night_whose_page_outgrows_a_size_limit_exits_3():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    command = [sys.executable, "-B", "-m", "pytest", *NARROW, *PROOFS[2:], hours(600)]
    assert subprocess.run(command, preexec_fn=limit, capture_output=True).returncode == 3
    assert "report.html could not be written: File too large" in Path("r/report.html").read_text()
    assert "but the report is not whole" in Path("r/summary.md").read_text()
    assert report(["r"]).results


def test_shards_on_loopback_workers_merge_into_the_whole(pytester, fpcheck):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    Path("far").mkdir()
    serve = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    chosen = "--pyargs", "fpcheck.props", *NARROW[:2], "-k", "test_proof and (wipe or twin)"
    server = subprocess.Popen(serve, cwd="far", stdout=subprocess.PIPE)
    try:
        server.stdout.readline()
        remote = "-d", f"--px=id=far//socket={address}", "--tx=popen//via=far"
        first = "--fpcheck-shard=1/2", "--fpcheck-report=a", hours(600)
        assert (
            subprocess.run([sys.executable, "-m", "pytest", *chosen, *first, *remote]).returncode
            == 0
        )
    finally:
        server.kill()
        server.communicate()
    status, out, _ = fpcheck("report a")
    assert (status, "Missing: shard 2/2." in out) == (3, True)
    second = "--fpcheck-shard=2/2", "--fpcheck-report=b"
    assert subprocess.run([sys.executable, "-m", "pytest", *chosen, *second]).returncode == 0
    assert fpcheck("report a b b -o all --html all.html")[0] == 0
    cases = {(it.statement, it.rounds) for it in report(["all"]).results}
    assert cases == {("wipe", 1), ("wipe-as-published", 1), ("twin", 1)}


def test_the_properties_are_plain_hypothesis_tests_for_the_fuzzer(pytester):
    pytester.makepyfile(broken=BROKEN)
    chosen = "--pyargs", "fpcheck.props", *NARROW[:2], "-m", "hypothesis", "-k", "twin or flat_tail"
    result = pytester.runpytest_subprocess(*chosen, "-p", "broken")
    result.stdout.fnmatch_lines(
        ["*from fpcheck.props.test_gadgets import test_twin", "*1 failed, 1 passed*"]
    )
    (saved,) = Path(".fpcheck/cases").iterdir()
    assert json.loads(saved.read_text())["claim"] == "gadget-twin"


def test_a_damaged_cache_of_kernels_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = (
        "from fpcheck.reference import get_format\nfrom fpcheck.reference.networks import engine\n"
        "assert engine.multiply(get_format('float32'), 2, 3) == 6"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    (index,) = tmp_path.rglob("*.nbi")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(index.read_bytes()) > 40
