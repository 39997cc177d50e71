"""Reports: what is kept of a run, and what each form of it says."""

import errno
import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from locations import DATA
from sample_results import HOSTILE_TEXT, failing_with_case, record_a_hostile_run, task_result

import fpcheck.props
from fpcheck.campaign.reports import folders, machines, options, views, writers
from fpcheck.harness.documents import read_document
from fpcheck.props.catalogue import claim_of
from fpcheck.reference import BadInput
from fpcheck.reports import report


def cases_on_record():
    return [line.cases for line in report(["r"]).results]


def saved_files():
    return [sorted(os.listdir(folder)) for folder in (".fpcheck/cases", "r/finds")]


def test_the_journal_holds_what_the_snapshot_lacks_and_may_be_torn(recorder):
    with recorder.lock:
        for _ in range(3):
            recorder.add(task_result("relu"))
        journal = Path("r/journal.jsonl").read_bytes()
        Path("r/journal.jsonl").write_bytes(journal[:-9])
        assert cases_on_record() == [10]
        recorder.folder.fold(recorder.report)
        Path("r/journal.jsonl").write_bytes(journal)  # as if killed between the two steps
        assert cases_on_record() == [15]


@pytest.mark.parametrize(
    ("whole", "damaged"), [('"cases": 5', '"cases": []'), ('"sampled"', '"unknown"')]
)
def test_a_damaged_line_within_the_journal_is_named(recorder, whole, damaged):
    with recorder.lock:
        for _ in range(2):
            recorder.add(task_result("relu"))
        journal = Path("r/journal.jsonl")
        journal.write_text(journal.read_text().replace(whole, damaged, 1))
        opened = report(["r"])
    assert [line.cases for line in opened.results] == [5]
    assert opened.runs[0].state == "line 2 of journal.jsonl is damaged"


@pytest.mark.parametrize("name", [folders.SNAPSHOT, *folders.VIEWS])
def test_no_file_passes_if_one_cannot_be_written(recorder, monkeypatch, name):
    def write(path, content):
        if path.name == name:
            raise OSError(errno.EFBIG, "File too large", str(path))
        write_atomically(path, content)

    write_atomically = folders.write_atomically
    monkeypatch.setattr(folders, "write_atomically", write)
    recorder.add(task_result("relu"))
    recorder.close("finished")
    opened = report(["r"])
    assert (recorder.status, opened.status, len(opened.results)) == (3, 3, 1)
    assert "File too large" in opened.runs[0].state
    assert ElementTree.parse("r/junit.xml").find("testsuite").get("errors") == "1"
    for view in folders.VIEWS:
        text = Path("r", view).read_text()
        assert "File too large" in text
        assert "No failure in 5 cases, but the report is not whole." in text


def test_a_case_that_cannot_be_saved_is_said_so(recorder):
    Path(".fpcheck").touch()
    recorder.add(failing_with_case("find-a.json"))
    assert recorder.write_error is None  # which would stop the night
    recorder.close("finished")
    assert (recorder.status, recorder.saved, report(["r"]).status) == (3, {}, 1)
    assert report(["r"]).finds["bug"].case["case"] == {"x": "find-a.json"}
    assert "could not be saved" in Path("r/summary.md").read_text()


def test_a_held_failure_is_in_every_file_until_the_shrunk_one_replaces_it(recorder):
    recorder.hold(failing_with_case("find-large.json"))
    recorder.add(task_result("b"))
    assert cases_on_record() == [5, 5]
    assert saved_files() == [["find-large.json"]] * 2
    assert "1 failure in" in Path("r/report.html").read_text()
    recorder.add(failing_with_case("find-small.json", bug="a cause that shrinking showed"))
    assert [path.name for path in recorder.saved.values()] == ["find-small.json"]
    assert cases_on_record() == [5, 5]
    assert [failure.message for failure in report(["r"]).finds.values()] == ["find-small.json"]
    assert saved_files() == [["find-small.json"]] * 2


def test_the_headline_names_the_engine_and_what_is_missing(recorder):
    assert views.outcome(report(["r"])) == "No result, but the report is not whole."
    recorder.run.options += ["--fpcheck-engine=torch", "--fpcheck-format=float16"]
    recorder.expect(["a", "b", "c"])
    recorder.add(task_result("a"))
    recorder.close("finished")
    for view in folders.VIEWS:
        text = Path("r", view).read_text()
        assert "Engine torch: No failure in 5 cases, with 2 of 3 tests not run." in text
        assert "Run with --fpcheck-format=float16" in text


def test_a_test_that_one_engine_ran_is_still_not_run_for_another(recorder):
    recorder.add(task_result("a"))
    recorder.close("finished")
    other = report(["r"]).as_json() | {"results": [], "not_run": [{"test": "a", "reason": "slow"}]}
    other["runs"][0]["seed"] += 1
    for given, not_run in (([], {}), (["--fpcheck-engine=jax"], {"a": "slow"})):
        other["runs"][0]["options"] = given
        Path("other.json").write_text(json.dumps(other))
        assert report(["r", "other.json"]).not_run == not_run


def test_two_runs_do_not_share_a_folder(recorder):
    with pytest.raises(BadInput, match="another run"):
        folders.Folder(Path("r"))


def test_a_damaged_report_is_kept_aside(tmp_path):
    (tmp_path / "report.json").write_text("{torn")
    folders.Folder(tmp_path).close()
    assert [path.read_text() for path in tmp_path.glob("unread-*.json")] == ["{torn"]


def test_users_text_stays_text_and_every_form_has_the_claims_and_what_was_left_out(recorder):
    record_a_hostile_run(recorder)
    suite = ElementTree.parse("r/junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["5", "1", "2"]
    assert "<script>" not in Path("r/report.html").read_text()
    assert r"\<script\>document.title = 'x'\</script\> \| \*x\*" in Path("r/summary.md").read_text()
    for view in folders.VIEWS:
        assert "Claimed: " in Path("r", view).read_text()
    assert "## Left out" in Path("r/summary.md").read_text()
    merged = report(["r"])
    assert merged.claims == {"theorem-3.1": f"Claimed: {HOSTILE_TEXT}"}
    assert merged.left_out == {"test_other.py::test_plain": HOSTILE_TEXT}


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
        '{"version": 1, "results": [], "claims": {"a": 1}}',
        '{"version": 1, "results": [], "left_out": ["a"]}',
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


def test_a_report_of_version_1_opens_whole_and_is_shown_with_claims():
    stored, opened = read_document(DATA / "report-v1.json"), report([DATA / "report-v1.json"])
    assert opened.as_json() | {"entries": stored["entries"]} == stored
    listed = ElementTree.fromstring(writers.junit(opened)).iter("property")
    claims = {element.get("name"): element.get("value") for element in listed}
    assert claims == {line.statement: claim_of(line.statement) for line in opened.results}
    assert all(claims.values())


def test_every_form_gives_a_proof_its_claim_and_its_limits(recorder):
    proof = task_result("relu", "proved", claims={"theorem-3.1": ""})
    proof.results[0] = replace(proof.results[0], assumed="Covered: depth 7.")
    recorder.add(proof)
    for form in (writers.markdown, writers.junit, writers.page):
        text = form(recorder.report).decode()
        assert "theorem-3.1 in fp16. Covered: depth 7." in text
        assert claim_of("theorem-3.1") in text


def test_a_report_tells_of_the_pieces_that_it_keeps(recorder):
    recorder.keep_piece("long", 1, "first", 5)
    assert "goes on with long, after 1 piece that passed." in " ".join(
        views.summary(recorder.report)
    )


def test_the_digest_covers_all_that_decides_a_verdict():
    folders_read = {path.parent.name for path in machines.source_files()}
    assert {"props", "lemmas", "arithmetic", "strategies", "harness", "trials"} <= folders_read


@pytest.mark.parametrize(
    ("arguments", "selection"),
    [
        ([], ""),
        (["--pyargs", "fpcheck.props"], ""),
        ([fpcheck.props.__path__[0]], ""),
        (
            ["--pyargs", "fpcheck.props.test_lemmas", "-k", "a b"],
            "fpcheck.props.test_lemmas -k 'a b'",
        ),
        (["--pyargs", "fpcheck.props", "mine"], "fpcheck.props mine"),
    ],
)
def test_a_run_says_when_it_is_not_the_whole_suite(pytester, arguments, selection):
    assert options.selection(pytester.parseconfig("--noconftest", *arguments)) == selection
