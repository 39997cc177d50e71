"""Reports and saved cases with any one value damaged are refused in a line, or else are of use."""

import copy
import json
from pathlib import Path

import pytest
from locations import DATA

from fpcheck.campaign.reports.merging import terminal_lines
from fpcheck.campaign.reports.records import Report
from fpcheck.campaign.reports.writers import junit, markdown
from fpcheck.harness.documents import read_document
from fpcheck.harness.saved_cases import cases_in
from fpcheck.proofs import prove
from fpcheck.props.catalogue import built_in_claim
from fpcheck.props.solver import lemma
from fpcheck.reference import BadInput, FpcheckError
from fpcheck.reports import report

ODD_VALUES = [None, True, -1, 10**400, float("nan"), "", "caf\udce9\x00", [], [[]], {}, {"": 1}]


def places(value, path=()):
    """Every path into a JSON value, through the first item of each list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places(item, (*path, key))
    elif isinstance(value, list) and value:
        yield from places(value[0], (*path, 0))
    if path:
        yield path


def changed(stored, path, value):
    stored = holder = copy.deepcopy(stored)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return stored


def damaged(stored):
    return (changed(stored, path, value) for path in places(stored) for value in ODD_VALUES)


def test_a_damaged_report_is_refused_or_can_be_shown():
    refusals = []
    for stored in damaged(read_document(DATA / "report-v1.json")):
        try:
            opened = Report.from_json(stored)
        except BadInput as error:
            refusals.append(str(error))
            continue
        assert opened.status == 1
        junit(opened), markdown(opened), "".join(terminal_lines(opened)).encode()
        json.dumps(opened.as_json(), allow_nan=False)
    assert refusals
    assert all(refusal.isprintable() for refusal in refusals)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("runs", 0, "memory"), [[]]),
        (("runs", 0, "shard"), [3, 2]),
        (("runs", 0, "seconds"), float("inf")),
        (("results", 0, "cases"), -5),
        (("results", 0, "passed"), "false"),
        (("finds", 0, "tests"), []),
        (("finds", 0, "file"), ".."),
        (("finds", 0, "case", "others"), 3),
    ],
)
def test_the_command_names_the_place_of_the_damage(fpcheck, path, value):
    stored = changed(read_document(DATA / "report-v1.json"), path, value)
    Path("r.json").write_text(json.dumps(stored))
    status, out, err = fpcheck("report r.json -o merged")
    assert (status, out, err.count("\n"), f"$.{path[0]}[0]" in err) == (2, "", 1, True)


def test_a_file_of_bare_results_is_written_back_with_every_key(fpcheck):
    assert fpcheck("prove twin --format e4m3 --json p.json")[0] == 0
    (result,) = report(["p.json"]).as_json()["results"]
    assert (result["verdict"], result["rounds"], result["carried"]) == ("proved", 1, False)


def test_an_interrupted_proof_lists_what_it_did_not_reach(tmp_path):
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prove(["twin", lemma("next")(interrupt)], formats=["e4m3"], json_file=tmp_path / "p.json")
    assert report([tmp_path / "p.json"]).not_run == {"next-float8_e4m3": "the run ended first"}


def test_a_report_with_a_failure_or_with_no_case_does_not_pass(tmp_path):
    stored = read_document(DATA / "report-v1.json")
    passed = [line for line in stored["results"] if line["passed"]]
    empty = {"results": [line | {"cases": 0} for line in passed], "finds": []}
    for change, status in (({"results": passed}, 1), (empty, 3)):
        (tmp_path / "r.json").write_text(json.dumps(stored | change))
        assert report([tmp_path / "r.json"]).status == status


def arguments_in(stored):
    saved = cases_in(stored)[0]
    return saved.arguments_for(built_in_claim(saved.claim))


@pytest.mark.parametrize("path", sorted(DATA.glob("find-*.json")), ids=lambda path: path.stem)
def test_a_damaged_case_is_refused_or_keeps_its_types(path):
    whole = read_document(path)
    types = {name: type(value) for name, value in arguments_in(whole).items()}
    for stored in damaged(whole):
        try:
            case = arguments_in(stored)
        except FpcheckError:
            continue
        for name, value in case.items():
            assert type(value) is types[name] or (type(value), types[name]) == (int, float)
