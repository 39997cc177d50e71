"""Reports, finds and the night's plan, without running a night."""

import errno
import json
import os
import shutil
import time
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from locations import DATA

from fpcheck.campaign.night.plans import Plan, carried_over, round_seed
from fpcheck.campaign.night.scheduler import Desk
from fpcheck.campaign.reports import folders, views
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.harness.documents import read_document
from fpcheck.harness.sessions import Job
from fpcheck.reference import BadInput
from fpcheck.reports import report
from fpcheck.targets.loading import describe

NASTY = "<script>document.title = 'x'</script> | *x* \x00 \udce9"
JOBS = [Job("long", "once", 50), Job("a", "fuzz", 0), Job("b", "fuzz", 0), Job("old", "replay", 0)]
HELLO = {"jobs": JOBS, "nodeids": {it.test: f"test_x.py::{it.test}" for it in JOBS}, "machine": {}}


def entry(test, verdict="sampled", **more):
    result = {"statement": "theorem-3.1", "format": "float16", "activation": test, "cases": 5}
    result |= {"verdict": verdict, "seconds": 1, "passed": verdict not in ("refuted", "unknown")}
    return {"test": test, "chapter": "theorems", "seed": 1, "results": [result], **more}


@pytest.fixture
def recorder(pytester):
    made = Recorder(pytester.parseconfigure(), pytester.path / "r", time.monotonic())
    yield made
    made.close("finished")


@pytest.fixture
def failed(recorder):
    recorder.add(entry("relu"))
    recorder.add(entry("gelu", "proved"))
    for test in (NASTY, "tanh"):
        recorder.add(entry(test, "refuted", find={"bug": "it", "message": NASTY, "text": NASTY}))
    recorder.expect(["later"], "no time left")
    recorder.close("finished")


def test_saved_failures_come_first_and_fuzzing_fills_the_rest():
    plan = Plan(JOBS, 1, done=[])
    tasks = [plan.take(100) for _ in range(6)]
    assert [(it.job.kind, it.round) for it in tasks] == [
        ("replay", 0),
        ("fuzz", 0),
        ("fuzz", 0),
        ("once", 0),
        ("fuzz", 1),
        ("fuzz", 1),
    ]
    plan.retire("a")
    assert ([plan.take(1).job.test for _ in range(2)], plan.take(0)) == (["b", "b"], None)
    assert Plan(JOBS[:1], 1, done=[]).take(49) is None
    assert len({round_seed(seed, number) for seed in range(9) for number in range(9)}) == 81


def test_only_an_unfinished_night_of_the_same_code_is_continued(recorder):
    recorder.add(entry("long", "exhausted"))
    jobs, earlier = [*JOBS, Job("longer", "once", 99)], report(["r"])
    assert carried_over(earlier, recorder.run, jobs) == []
    earlier.not_run["longer"] = "no time left"
    assert [it.test for it in carried_over(earlier, recorder.run, jobs)] == ["long"]
    earlier.runs[0].code = "other"
    assert carried_over(earlier, recorder.run, jobs) == []


def test_a_test_that_kills_two_workers_is_a_find(recorder):
    desk = Desk(recorder, time.monotonic() + 999)
    for worker in ("first", "second"):
        assert desk.answer(worker, HELLO | {"code": recorder.run.code})["test"] == "old"
        desk.lose(worker)
    assert [it.tests for it in report(["r"]).finds.values()] == [["old"]]
    assert desk.answer("third", {})["test"] != "old"


def test_the_journal_holds_what_the_snapshot_lacks_and_may_be_torn(recorder):
    with recorder.lock:
        for _ in range(3):
            recorder.add(entry("relu"))
        journal = Path("r/journal.jsonl").read_bytes()
        Path("r/journal.jsonl").write_bytes(journal[:-9])
        assert [it.cases for it in report(["r"]).results] == [10]
        recorder.folder.fold(recorder.report)
        Path("r/journal.jsonl").write_bytes(journal)  # as if killed between the two steps
        assert [it.cases for it in report(["r"]).results] == [15]


def test_on_a_full_disk_the_reserve_is_spent_and_then_the_night_stops(recorder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk = Desk(recorder, time.monotonic() + 999)
    desk.answer("w", HELLO | {"code": recorder.run.code})
    monkeypatch.setattr(folders.Folder, "append", full)
    assert desk.answer("w", {"entry": entry("a")}) is not None
    assert (Path("r/.reserve").exists(), len(report(["r"]).results)) == (False, 1)
    monkeypatch.setattr(folders, "write_atomically", full)
    assert desk.answer("w", {"entry": entry("b")}) is None
    assert ("No space left" in recorder.failure, report(["r"]).status) == (True, 3)


@pytest.mark.parametrize("name", [folders.SNAPSHOT, *folders.VIEWS])
def test_no_file_passes_if_one_cannot_be_written(recorder, monkeypatch, name):
    def write(path, content):
        if path.name == name:
            raise OSError(errno.EFBIG, "File too large", str(path))
        write_atomically(path, content)

    write_atomically = folders.write_atomically
    monkeypatch.setattr(folders, "write_atomically", write)
    recorder.add(entry("relu"))
    recorder.close("finished")
    assert (recorder.status, report(["r"]).status, len(report(["r"]).results)) == (3, 3, 1)
    assert ElementTree.parse("r/junit.xml").find("testsuite").get("errors") == "1"
    for view in folders.VIEWS:
        text = Path("r", view).read_text()
        assert "File too large" in text
        assert "No find in 5 cases, but the report is not whole." in text


def found(file, bug="it"):
    case = {"version": 1, "claim": "it", "case": {"x": file}}
    find = {"bug": bug, "message": file, "text": file, "file": file, "case": case}
    return entry("a", "refuted", find=find)


def saved_files():
    return [sorted(os.listdir(it)) for it in (".fpcheck/cases", "r/finds")]


def test_a_case_that_cannot_be_saved_is_said_so(recorder):
    Path(".fpcheck").touch()
    recorder.add(found("find-a.json"))
    recorder.close("finished")
    assert (recorder.status, recorder.saved, report(["r"]).status) == (3, {}, 1)
    assert "could not be saved" in Path("r/summary.md").read_text()


def test_a_held_failure_is_in_every_file_until_the_shrunk_one_replaces_it(recorder):
    recorder.hold(found("find-large.json"))
    recorder.add(entry("b"))
    assert [it.cases for it in report(["r"]).results] == [5, 5]
    assert saved_files() == [["find-large.json"]] * 2
    assert "1 find in" in Path("r/report.html").read_text()
    recorder.add(found("find-small.json", bug="a cause that shrinking showed"))
    assert [it.name for it in recorder.saved.values()] == ["find-small.json"]
    assert [it.cases for it in report(["r"]).results] == [5, 5]
    assert [it.message for it in report(["r"]).finds.values()] == ["find-small.json"]
    assert saved_files() == [["find-small.json"]] * 2


@pytest.mark.parametrize("ending", ["time", "death", "crash report", "close"])
def test_a_held_failure_stands_if_its_test_never_ends(recorder, ending):
    desk = Desk(recorder, time.monotonic() + 999)
    task = desk.answer("w", HELLO | {"code": recorder.run.code})
    which = {"test": task["test"], "seed": task["seed"]}
    recorder.hold(found("find-large.json") | which)
    if ending == "time":
        desk.answer("w", {"entry": None})
    elif ending == "death":
        desk.lose("w")
    elif ending == "crash report":
        crash = {"bug": "crash", "message": "crash", "text": "crash"}
        recorder.add(entry("a", "unknown", find=crash) | which)
    else:
        recorder.close("interrupted")
    assert recorder.report.finds["it"].file == "find-large.json"
    assert (report(["r"]).status, saved_files()[0]) == (1, ["find-large.json"])


def test_the_headline_names_the_engine_and_what_is_missing(recorder):
    assert views.outcome(report(["r"])) == "No result, but the report is not whole."
    recorder.run.options += ["--fpcheck-engine=torch", "--fpcheck-format=float16"]
    recorder.expect(["a", "b", "c"], "no time left")
    recorder.add(entry("a"))
    recorder.close("finished")
    for view in folders.VIEWS:
        text = Path("r", view).read_text()
        assert "Engine torch: No find in 5 cases, with 2 of 3 tests not run." in text
        assert "Run with --fpcheck-format=float16" in text


def test_a_test_that_one_engine_ran_is_still_not_run_for_another(recorder):
    recorder.add(entry("a"))
    recorder.close("finished")
    other = report(["r"]).as_json() | {"results": [], "not_run": [{"test": "a", "reason": "slow"}]}
    other["runs"][0]["seed"] += 1
    for options, not_run in (([], {}), (["--fpcheck-engine=jax"], {"a": "slow"})):
        other["runs"][0]["options"] = options
        Path("other.json").write_text(json.dumps(other))
        assert report(["r", "other.json"]).not_run == not_run


def test_a_damaged_line_within_the_journal_is_named(recorder):
    with recorder.lock:
        for _ in range(2):
            recorder.add(entry("relu"))
        journal = Path("r/journal.jsonl")
        journal.write_text(journal.read_text().replace('"cases": 5', '"cases": []', 1))
        opened = report(["r"])
    assert [it.cases for it in opened.results] == [5]
    assert opened.runs[0].state == "line 2 of journal.jsonl is damaged"


def test_any_exception_is_described_in_printable_text():
    class Mute(Exception):
        def __str__(self):
            raise TypeError

    error = ValueError(os.fsdecode(b"caf\xe9") + "\n\x00\x1b[0m \ufffe σ")
    assert describe(error) == r"ValueError: caf\udce9 \x00\x1b[0m \ufffe σ"
    assert describe(Mute()) == "Mute"


def test_two_runs_do_not_share_a_folder(recorder):
    with pytest.raises(BadInput, match="another run"):
        folders.Folder(Path("r"))


def test_a_damaged_report_is_kept_aside(tmp_path):
    (tmp_path / "report.json").write_text("{torn")
    folders.Folder(tmp_path).close()
    assert [it.read_text() for it in tmp_path.glob("unread-*.json")] == ["{torn"]


@pytest.mark.usefixtures("failed")
def test_users_text_stays_text():
    suite = ElementTree.parse("r/junit.xml").find("testsuite")
    assert [suite.get(it) for it in ("tests", "failures", "skipped")] == ["4", "1", "1"]
    assert "<script>" not in Path("r/report.html").read_text()
    assert r"\<script\>document.title = 'x'\</script\> \| \*x\*" in Path("r/summary.md").read_text()


@pytest.mark.skipif(
    not (find_spec("playwright") and shutil.which("chromium")),
    reason="needs playwright and chromium",
)
@pytest.mark.usefixtures("failed")
def test_the_page_in_a_browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 400, "height": 700}), []
        page.on("request", lambda it: requests.append(it.url))
        page.goto(url := Path("r/report.html").resolve().as_uri())
        title = "fpcheck: 1 find in 20 cases; 2 cells failed, with 1 of 5 tests not run."
        assert (page.title(), requests) == (title, [url])
        colours = "cells => cells.map(it => getComputedStyle(it).backgroundColor)"
        assert len(set(page.eval_on_selector_all("td.cell", colours))) == 3
        page.click("td.failed a")
        assert "<script>" in page.inner_text(":target")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()


@pytest.mark.parametrize(
    "content",
    [
        None,
        "",
        "[]",
        '{"version": 2}',
        '{"version": 1}',
        '{"version": 1, "results": [{"statement": 3}]}',
        '{"version": 1, "results": [], "runs": [{}]}',
    ],
)
def test_a_bad_report_gets_one_line(fpcheck, content):
    Path("r").mkdir()
    if content is not None:
        Path("r/report.json").write_text(content)
    status, out, err = fpcheck("report r")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_an_empty_report_does_not_pass(fpcheck):
    Path("r.json").write_text('{"version": 1, "results": []}')
    assert fpcheck("report r.json")[0] == 3


def test_a_report_of_version_1_opens_whole():
    stored = read_document(DATA / "report-v1.json")
    assert report([DATA / "report-v1.json"]).as_json() | {"entries": stored["entries"]} == stored
