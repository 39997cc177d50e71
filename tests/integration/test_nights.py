"""Whole nights of a few seconds, run and mistreated as a user would.

Each row of "When things go wrong" in docs/overnight.md has a test here or in tests/unit/campaign.
Most run scripted tests in place of the suite, and move the controller's clock in place of waiting.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from xdist.dsession import get_default_max_worker_restart

from fpcheck.campaign.reports.folders import open_report
from fpcheck.reports import report

NIGHT_SECONDS = 36_000
NIGHT = f"--fpcheck-hours={NIGHT_SECONDS / 3600}"
NARROW = ["--fpcheck-format=e4m3", "--fpcheck-activation=relu"]
PATIENCE = 150  # seconds, after which what should have happened fails its test

BROKEN = """
from fpcheck.reference.networks.dense_engine import DenseEngine
real = DenseEngine.forward
DenseEngine.forward = lambda self, x: real(self, x) + 1
"""
# In place of `preexec_fn`, whose fork may deadlock once another test has started jax's threads.
LAUNCHER = """
import os, resource, signal, sys
file_size, *command = sys.argv[1:]
signal.signal(signal.SIGINT, signal.SIG_DFL)  # CI may pass on an ignored one
if file_size != "None":
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_size), int(file_size)))
os.execv(command[0], command)
"""
# The controller's clock is ahead by the seconds in the file "clock".
CLOCK = """
import os, pathlib, time
real, clock = time.monotonic, pathlib.Path("clock").absolute()
if os.environ["TEST_OF_NIGHTS"] == str(os.getppid()):
    time.monotonic = lambda: real() + (float(clock.read_text()) if clock.exists() else 0)
"""
# Every test is one that runs once, in the order of its file, and passes with one case.
SCRIPTED = """
import pytest
from fpcheck.harness.jobs import Job, JobKind
from fpcheck.harness.sessions import JOB, RESULT_PROPERTY

@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for place, item in enumerate(items):
        item.stash[JOB] = Job(item.name, "scripted", JobKind.ONCE, seconds=place)

@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    result = dict(statement=item.name, format="-", verdict="proved", cases=1, seconds=0)
    item.user_properties.append((RESULT_PROPERTY, result | {"passed": True}))
"""
# `hang` starts a process, as an engine does, and then stays in native code for ever.
HANG = """
import ctypes, os, pathlib, subprocess, sys, time
def hang(*, keeps_gil=True):
    engine = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    pathlib.Path(os.environ["HUNG"], f"hung {os.getpid()} {engine.pid}").touch()
    while True:
        (ctypes.PyDLL if keeps_gil else ctypes.CDLL)(None).sleep(600)
"""
THIRD_HANGS = """
def test_a(): pass
def test_b(): pass
def test_c():
    if not list(pathlib.Path().glob("hung *")):
        hang(keeps_gil={keeps_gil})
def test_d(): pass
"""
# The third test hangs in the second of three pieces, and notes each that it has done.
PIECE_HANGS = """
from fpcheck.harness.items import runner_for
def test_a(): pass
def test_b(): pass
def test_c(request):
    runner = runner_for(request.node, "")
    def work(name):
        if name == "second" and not list(pathlib.Path().glob("hung *")):
            hang(keeps_gil=False)
        with open("pieces", "a") as file:
            return file.write(f"{name} {runner.seed}\\n")
    for name in ("first", "second", "third"):
        runner.piece(name, lambda: work(name))
def test_d(): pass
"""


def wait_for(condition):
    for _ in range(20 * PATIENCE):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never happened")


def hung_processes():
    """Waits for `hang`, and gives the pids of its worker and of that one's child."""
    name = wait_for(lambda: next(Path().glob("hung *"), None)).name
    return [int(pid) for pid in name.split()[1:]]


def is_running(pid):
    """A zombie has ended, though a container may have no process that reaps it."""
    try:
        os.kill(pid, 0)
        return not Path("/proc").is_dir() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


def assert_all_end(pids):
    wait_for(lambda: not any(map(is_running, pids)))


def move_clock(seconds):
    Path("next").write_text(str(seconds))
    Path("next").replace("clock")


def script(tests):
    Path("conftest.py").write_text(SCRIPTED)
    Path("test_script.py").write_text(HANG + textwrap.dedent(tests))
    return "test_script.py"


def messages(folder="r"):
    return [failure.message for failure in report([folder]).finds.values()]


def log():
    return Path("log").read_text()


@pytest.fixture
def start(pytester, monkeypatch):
    """Starts pytest in a process group of its own, with its report in r/."""
    pytester.makepyfile(clock=CLOCK, broken=BROKEN)
    monkeypatch.setenv("TEST_OF_NIGHTS", str(os.getpid()))
    monkeypatch.setenv("HUNG", str(pytester.path))
    monkeypatch.setenv("PYTHONPATH", str(pytester.path), prepend=os.pathsep)
    started = []

    def run(*options, file_size=None):
        command = [sys.executable, "-m", "pytest", "-p", "clock", "--fpcheck-report=r", *options]
        if file_size is not None:
            command.insert(1, "-B")  # Python would keep bytecode that the limit has cut short
        with Path("log").open("a") as file:
            output = file if file_size is None else subprocess.PIPE
            process = subprocess.Popen(
                [sys.executable, "-c", LAUNCHER, str(file_size), *command],
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        started.append(process)
        return process

    yield run
    for process in started:
        if process.poll() is None:
            process.terminate()
            process.wait(PATIENCE)


def test_one_bug_is_one_failure_that_ends_nothing_and_replays(start):
    def has_gone_on():
        if Path("r/report.json").exists():
            return any(line.rounds > 1 for line in report(["r"]).results)

    gadgets = "--pyargs", "fpcheck.props.test_gadgets", *NARROW, "-p", "broken"
    night = start(*gadgets, "-k", "test_twin or test_carrier or test_flat_tail", NIGHT)
    wait_for(has_gone_on)
    move_clock(NIGHT_SECONDS)
    assert night.wait(PATIENCE) == 1
    (failure,) = report(["r"]).finds.values()
    assert len(failure.tests) == 2
    # The sound test is listed as still running if the clock jumped in the middle of its round.
    sound_outcome = "skipped" if report(["r"]).not_run else "passed"
    assert f"1 failed, 1 {sound_outcome}" in log()
    assert len(ElementTree.parse("r/junit.xml").findall(".//failure")) == 1
    assert report(["r"]).claims.keys() == {line.statement for line in report(["r"]).results}
    saved = [Path(folder, failure.file) for folder in ("r/finds", ".fpcheck/cases")]
    assert [json.loads(path.read_text()) for path in saved] == [failure.case] * 2
    assert len(failure.case["others"]) == 1
    again = "--pyargs", "fpcheck.props.test_saved", *NARROW
    assert (start(*again, "-p", "broken").wait(PATIENCE), start(*again).wait(PATIENCE)) == (1, 0)
    assert (len(report(["r"]).results), list(saved[1].parent.iterdir())) == (2, saved[1:])
    assert any("refuted (FAILED), now sampled" in change for change in report(["r"]).changes)


@pytest.mark.parametrize(
    ("send", "number", "options"),
    [
        (os.killpg, signal.SIGINT, [NIGHT]),
        (os.kill, signal.SIGTERM, [NIGHT, "-n1"]),
    ],
    ids=["ctrl-c", "sigterm"],
)
def test_a_signal_ends_a_night_and_all_its_processes(start, send, number, options):
    night = start(script(THIRD_HANGS.format(keeps_gil=True)), *options)
    pids = hung_processes()
    send(night.pid, number)
    assert night.wait(PATIENCE) == 2
    found = report(["r"])
    assert (found.runs[0].state, len(found.results), found.finds) == ("interrupted", 2, {})
    assert found.not_run == dict.fromkeys(["test_c", "test_d"], "the run ended first")
    assert "did not finish: interrupted" in Path("r/report.html").read_text()
    assert_all_end(pids)


@pytest.mark.parametrize(
    ("workers", "reaction", "not_run"),
    [("-n0", "pass", ["test_c"]), ("-n1", "raise ValueError from None", ["test_b", "test_c"])],
)
def test_a_signal_whose_exception_is_lost_still_ends_a_plain_run(start, workers, reaction, not_run):
    tests = f"""
    def test_a(): pass
    def test_b():
        try:
            pathlib.Path("waiting").touch()
            time.sleep(600)
        except KeyboardInterrupt:
            pathlib.Path("stopped").touch()
            {reaction}
    def test_c(): pass
    """
    run = start(script(tests), workers)
    wait_for(lambda: Path("waiting").exists() and report(["r"]).results)
    run.terminate()
    assert (run.wait(PATIENCE), Path("stopped").exists()) == (2, True)
    found = report(["r"])
    assert (found.runs[0].state, list(found.not_run), found.finds) == ("interrupted", not_run, {})


def test_a_test_that_ends_pytest_ends_the_night(start):
    tests = "import pytest\ndef test_a(): pytest.exit('enough')\ndef test_b(): pass"
    assert start(script(tests), NIGHT).wait(PATIENCE) == 2
    assert (report(["r"]).runs[0].state, messages()) == ("interrupted", [])


def test_a_killed_night_keeps_its_results_and_the_next_goes_on(start, monkeypatch):
    monkeypatch.setenv("CI", "true")
    tests = script(PIECE_HANGS)
    night = start(tests, NIGHT)
    pids = hung_processes()
    wait_for(lambda: open_report(Path("r")).begun)
    os.killpg(night.pid, signal.SIGKILL)
    night.wait(PATIENCE)
    assert_all_end(pids)
    first = report(["r"])
    assert (first.status, len(first.results)) == (3, 2)
    assert first.not_run["test_c"] == "the run ended first"
    assert Path("r/report.html").read_text().endswith("</html>")
    assert start(tests, NIGHT).wait(PATIENCE) == 0
    second = report(["r"])
    assert [line.test for line in second.results if line.carried] == ["test_a", "test_b"]
    assert (second.status, len(second.results)) == (0, 4)
    assert second.runs[0].seed != first.runs[0].seed
    done = [f"{name} {first.runs[0].seed}" for name in ("first", "second", "third")]
    assert Path("pieces").read_text().splitlines() == done
    assert not open_report(Path("r")).begun


def test_a_killed_worker_is_replaced_and_its_test_is_run_again(start):
    night = start(script(THIRD_HANGS.format(keeps_gil=True)), NIGHT)
    worker, engine = hung_processes()
    os.kill(worker, signal.SIGKILL)
    assert night.wait(PATIENCE) == 0
    found = report(["r"])
    assert (len(found.results), found.not_run) == (4, {})
    assert "was lost in test_c" in found.runs[0].notes[0]
    assert_all_end([engine])


def test_tests_that_overrun_or_break_their_worker_fail_and_the_night_goes_on(start, pytester):
    pytester.makepyfile(
        faulty="""
        def pytest_runtest_makereport(item):
            if item.name == "test_plugin":
                raise RuntimeError("a plugin's fault")
        """
    )
    tests = """
    def test_hangs(): hang()
    def test_kills(): os._exit(1)
    def test_plugin(): pass
    def test_last(): pass
    """
    night = start(script(tests), NIGHT, "-p", "faulty")
    pids = hung_processes()
    move_clock(2400)
    assert night.wait(PATIENCE) == 1
    assert messages() == [
        "it did not end within 2,400 s",
        "two workers died in this test",
        "RuntimeError: a plugin's fault",
    ]
    assert "3 failed, 1 passed" in log()
    assert_all_end(pids)


def test_a_night_replaces_any_number_of_workers(pytester):
    assert get_default_max_worker_restart(pytester.parseconfigure(NIGHT, "-n1")) > 10**9


def test_a_night_ends_when_no_more_workers_may_be_replaced(start):
    tests = script("def test_kills(): os._exit(1)")
    assert start(tests, NIGHT, "--max-worker-restart=0").wait(PATIENCE) == 3
    assert report(["r"]).runs[0].state == "every worker was lost"


def test_a_night_ends_when_workers_keep_dying_as_they_start(start, pytester):
    pytester.makepyfile(
        dying="import os\nif os.environ['TEST_OF_NIGHTS'] != str(os.getppid()): os._exit(1)"
    )
    assert start(script("def test_a(): pass"), NIGHT, "-p", "dying").wait(PATIENCE) == 3
    assert report(["r"]).runs[0].state == "workers keep dying as they start"
    assert log().count("replacing crashed worker") == 4


def test_the_end_of_the_night_ends_even_a_frozen_worker(start):
    night = start(script(THIRD_HANGS.format(keeps_gil=True)), NIGHT)
    pids = hung_processes()
    os.kill(pids[0], signal.SIGSTOP)
    move_clock(NIGHT_SECONDS)
    assert night.wait(PATIENCE) == 0
    found = report(["r"])
    assert (found.runs[0].state, found.finds) == ("finished", {})
    assert found.not_run == {
        "test_c": "still running when the night ended",
        "test_d": "no time left",
    }
    assert ("2 passed, 2 skipped" in log(), "crashed" in log()) == (True, False)
    assert_all_end(pids)


def test_a_worker_that_is_not_killed_and_hears_nothing_ends_itself(start, pytester):
    pytester.makepyfile(
        as_if_remote="""
        from fpcheck.campaign.night import hooks, supervisor, workers
        supervisor.kill_group = lambda leader: None
        hooks.LONGEST_TASK_SECONDS = workers._WATCHDOG_SECONDS = 2
        """
    )
    options = "-p", "as_if_remote", "--fpcheck-timeout=1", "--max-worker-restart=0"
    night = start(script("def test_hangs(): hang()"), NIGHT, *options)
    worker, engine = hung_processes()
    os.kill(engine, signal.SIGKILL)  # a real one ends with its worker's pipe
    night.kill()
    assert_all_end([worker])


def test_a_night_too_short_to_start_lists_its_tests_and_does_not_pass(start):
    assert start(script("def test_a(): pass"), "--fpcheck-hours=1e-6").wait(PATIENCE) == 3
    assert report(["r"]).not_run == {"test_a": "no time left"}


def test_users_tests_join_a_night_and_a_later_round_can_be_repeated(start, pytester):
    pytester.makepyfile(
        test_mine="""
        import pytest
        from hypothesis import given, strategies as st
        from fpcheck.harness.sessions import TASK

        @pytest.fixture(autouse=True)
        def later(request):
            if request.node.stash[TASK].steers:
                raise RuntimeError(f"with the seed {request.node.stash[TASK].seed}")

        @given(st.integers())
        def test_doubling(x):
            '''Twice a number is even.'''
            assert 2 * x % 2 == 0

        def test_plain(): pass
        """
    )
    assert start("test_mine.py", NIGHT).wait(PATIENCE) == 1
    found = report(["r"])
    assert found.claims["test_mine.py::test_doubling"] == "Twice a number is even."
    assert list(found.left_out) == ["test_mine.py::test_plain"]
    assert "Left out, it is neither a @for_all nor a @given test: test_mine.py::test_plain" in log()
    (failure,) = found.finds.values()
    assert start(*shlex.split(failure.reproducer)[1:]).wait(PATIENCE) == 1
    assert messages("fpcheck-repeat") == [failure.message]


@pytest.mark.parametrize("ending", ["time", "kill"])
def test_a_failure_that_a_worker_is_shrinking_is_kept(start, pytester, ending):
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
    twin = "--pyargs", "fpcheck.props.test_gadgets", "-k", "test_twin", *NARROW, "-p", "stuck"
    run = start(*twin, NIGHT if ending == "time" else "-n1")
    wait_for(lambda: list(Path("r/finds").glob("*.json")))
    if ending == "time":
        move_clock(NIGHT_SECONDS)
        assert run.wait(PATIENCE) == 1
    else:
        os.killpg(run.pid, signal.SIGKILL)
    (failure,) = report(["r"]).finds.values()
    assert failure.message == r"ValueError: caf\udce9"
    assert json.loads(Path(".fpcheck/cases", failure.file).read_text()) == failure.case


def test_a_given_test_that_is_still_shrinking_at_the_end_has_failed(start, pytester):
    pytester.makepyfile(
        test_mine="""
        import pathlib, time
        from hypothesis import given, strategies as st
        @given(st.integers())
        def test_slow_to_shrink(x):
            if pathlib.Path("failed").exists():
                pathlib.Path("shrinking").touch()
                time.sleep(600)
            pathlib.Path("failed").touch()
            raise AssertionError("wrong")
        """
    )
    night = start("test_mine.py", NIGHT)
    wait_for(lambda: Path("shrinking").exists() and messages())
    move_clock(NIGHT_SECONDS)
    assert (night.wait(PATIENCE), messages()) == (1, ["AssertionError: wrong"])


@pytest.mark.parametrize("kind_of_run", ["-n1", NIGHT])
def test_a_worker_sends_any_text_and_a_full_disk_is_no_failure(start, kind_of_run):
    tests = """
    import errno
    def test_text(): raise ValueError("caf\\udce9")
    def test_disk(): raise OSError(errno.ENOSPC, "No space left on device")
    """
    folder = os.fsdecode(b"caf\xe9")
    assert start(script(tests), kind_of_run, f"--fpcheck-report={folder}").wait(PATIENCE) == 3
    assert messages(folder) == [r"ValueError: caf\udce9"]
    assert ["No space left" in reason for reason in report([folder]).not_run.values()] == [True]
    assert "INTERNALERROR" not in log()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--pdb"], "--pdb cannot reach"),
        (["-p", "no:xdist"], "needs the plugin xdist"),
        (["-k", os.fsdecode(b"caf\xe9")], r"caf\\udce9 is not UTF-8"),
    ],
)
def test_what_a_worker_cannot_do_is_refused(pytester, options, complaint):
    with pytest.raises(pytest.UsageError, match=complaint):
        pytester.parseconfigure(NIGHT, *options)


def test_a_night_whose_page_outgrows_a_size_limit_exits_3(start):
    tests = "import pytest\n@pytest.mark.parametrize('n', range(25))\ndef test_many(n): pass"
    night = start(script(tests), NIGHT, file_size=5000)
    night.communicate(timeout=PATIENCE)
    assert night.returncode == 3
    assert "report.html could not be written: File too large" in Path("r/report.html").read_text()
    assert "but the report is not whole" in Path("r/summary.md").read_text()
    assert report(["r"]).results
    assert "File too large" in report(["r"]).runs[0].state


def test_a_night_that_can_write_nothing_says_so_in_a_line(start):
    night = start(script("def test_a(): pass"), NIGHT, file_size=0)
    output, _ = night.communicate(timeout=PATIENCE)
    assert (night.returncode, output.count(b"\n")) == (3, 1)


def test_shards_on_loopback_workers_merge_into_the_whole(fpcheck, start):
    """The last test of the first shard hangs, on a worker that the controller cannot kill."""
    tests = """
    def test_a(): pass
    def test_b(): pass
    def test_c(): hang(keeps_gil=False)
    def test_d(): pass
    """
    chosen = str(Path(script(tests)).absolute())
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    Path("far").mkdir()
    serve = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    server = subprocess.Popen(serve, cwd="far", stdout=subprocess.PIPE)
    try:
        server.stdout.readline()
        remote = "-d", f"--px=id=far//socket={address}", "--tx=popen//via=far"
        night = start(chosen, "--fpcheck-shard=1/2", "--fpcheck-report=a", NIGHT, *remote)
        pids = hung_processes()
        move_clock(NIGHT_SECONDS)
        assert night.wait(PATIENCE) == 0
        assert_all_end(pids)
    finally:
        server.kill()
        server.communicate()
    status, out, _ = fpcheck("report a")
    assert (status, "Missing: shard 2/2." in out) == (3, True)
    assert start(chosen, "--fpcheck-shard=2/2", "--fpcheck-report=b").wait(PATIENCE) == 0
    assert fpcheck("report a b b -o all --html all.html")[0] == 0
    merged = report(["all"])
    rounds = {line.test: line.rounds for line in merged.results}
    assert (rounds, list(merged.not_run)) == ({"test_a": 1, "test_b": 1, "test_d": 1}, ["test_c"])


def test_a_signal_ends_the_solver():
    program = """
    import os, signal, threading, z3
    from fpcheck.props.solver import Implication, lemma, prove
    from fpcheck.support import interrupts
    check = z3.Solver.check
    def check_until_a_signal(solver):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
        return check(solver)
    z3.Solver.check = check_until_a_signal
    hard = lemma("hard")(lambda a, b: Implication(True, abs(a * b) >= abs(b * a)))
    try:
        with interrupts.heeded(sigterm=True):
            print(prove(hard, "float64"))
    except KeyboardInterrupt:
        print("interrupted")
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "interrupted\n", "")


def test_the_properties_are_plain_hypothesis_tests_for_the_fuzzer(pytester):
    pytester.makepyfile(broken=BROKEN)
    chosen = "--pyargs", "fpcheck.props", *NARROW, "-m", "hypothesis", "-k", "twin or flat_tail"
    result = pytester.runpytest_subprocess(*chosen, "-p", "broken")
    result.stdout.fnmatch_lines(
        ["*from fpcheck.props.test_gadgets import test_twin", "*1 failed, 1 passed*"]
    )
    (saved,) = Path(".fpcheck/cases").iterdir()
    assert json.loads(saved.read_text())["claim"] == "gadget-twin"


def test_a_damaged_cache_of_kernels_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = (
        "from fpcheck.reference import get_format\n"
        "from fpcheck.reference.networks import engine\n"
        "assert engine.multiply(get_format('float32'), 2, 3) == 6"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    (index,) = tmp_path.rglob("*.nbi")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(index.read_bytes()) > 40
