"""The files that c4b4ecf wrote still open, and the same commands still write what they held."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from locations import DATA

from fpcheck.engines import compare_baseline
from fpcheck.reference import Arithmetic, DeclaredEngine, load_network
from fpcheck.reports import report

RELEASED = DATA / "c4b4ecf"
AUDIT = "audit softplus --format e5m2 --implementation my_kernels:softplus"
SWEEP = (
    "audit relu --format float32 --implementation sweep_kernels:relu --no-theorems "
    "--sweep 3000/8000"
)
# The command that wrote each file of results, and its exit status.
WRITERS = {
    "prove.json": ("prove twin wipe real-certificate --format e4m3", 0),
    "audit.json": (AUDIT, 1),
    "certify.json": (
        "certify classifier.safetensors inputs.npy --eps 0.25 --format e5m2 --accumulator float16 "
        "--ftz --round-before-bias --attack",
        1,
    ),
    "iterate.json": (
        "iterate 4*x*(1-x) --format e5m2 --range 0 1 --orbit 0.25 --steps 100 --degree 1 "
        "--tolerance 0.125",
        1,
    ),
}
# Keys that must stay, but whose values are a time or prose.
FREE_KEYS = ("seconds", "note", "reproducer")


@pytest.fixture(autouse=True)
def _among_the_files(tmp_path, monkeypatch):
    for folder in ("files", "reports", "examples"):
        shutil.copytree(RELEASED / folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def losses(released, current, free_keys=(), place="$"):
    """Where `current` lacks or changes something of `released`. It may have further keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            if key not in current:
                yield f"{place}.{key} is gone"
            elif key not in free_keys:
                yield from losses(value, current[key], free_keys, f"{place}.{key}")
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, value in enumerate(released):
            yield from losses(value, current[index], free_keys, f"{place}[{index}]")
    elif released != current:
        yield f"{place} was {released!r}, and is {current!r}"


def test_losses_are_noticed():
    released = {"a": [{"b": 1, "c": 2}], "seconds": 3}
    current = {"a": [{"b": 4, "d": 5}], "seconds": 6}
    found = list(losses(released, current, FREE_KEYS))
    assert found == ["$.a[0].b was 1, and is 4", "$.a[0].c is gone"]


@pytest.mark.parametrize("file", WRITERS)
def test_a_command_writes_the_same_results(fpcheck, file):
    command, status = WRITERS[file]
    assert fpcheck(f"{command} --json new.json")[0] == status
    free_keys = list(FREE_KEYS)
    if file == "prove.json":
        free_keys.append("witness")  # Z3's choice among witnesses depends on its earlier queries
    assert list(losses(read(file), read("new.json"), free_keys)) == []


@pytest.mark.parametrize("file", [*WRITERS, "probe.json"])
def test_results_open_as_a_report(file):
    assert list(losses(read(file)["results"], report([file]).as_json()["results"])) == []


def test_a_network_runs_and_is_built_the_same(fpcheck):
    status, out, _ = fpcheck("run parabola.safetensors parabola.csv")
    assert (status, out) == (0, Path("parabola-run.csv").read_text())
    assert fpcheck("build parabola.csv --activation gelu --format e5m2 -o new.safetensors")[0] == 0
    released, rebuilt = load_network("parabola.safetensors"), load_network("new.safetensors")
    for old_layer, new_layer in zip(released.layers, rebuilt.layers, strict=True):
        assert old_layer.dense().tobytes() == new_layer.dense().tobytes()
        assert old_layer.bias.tobytes() == new_layer.bias.tobytes()


def test_an_audit_serves_as_a_baseline_and_has_the_same_table(fpcheck):
    assert fpcheck(f"{AUDIT} --baseline audit.json --table new.npz")[0] == 0
    with np.load("audit.npz") as released, np.load("new.npz") as current:
        for column in ("x", "value", "derivative"):
            assert released[column].tobytes() == current[column].tobytes()


def test_a_sweep_serves_as_a_baseline_and_has_the_same_faults(fpcheck):
    assert fpcheck(f"{SWEEP} --vectors-only --baseline sweep.json --json new.json")[0] == 0
    released, current = read("sweep.json")["faults"], read("new.json")["faults"]
    assert len(released) == 3
    assert list(losses(released, current, FREE_KEYS)) == []


def test_an_engine_baseline_tells_the_same_engine_from_another(fpcheck):
    assert fpcheck("baseline reference baseline.json")[0] == 0
    differences = compare_baseline(DeclaredEngine(Arithmetic(order="pairwise")), "baseline.json")
    assert {difference.part for difference in differences} == {"forward", "backward"}


@pytest.mark.parametrize(
    ("folder", "status"),
    [("failed", 1), ("engine-failed", 1), ("timed-out", 1), ("night", 0), ("shard-1", 3)],
)
def test_a_report_is_written_back_with_all_that_it_held(fpcheck, folder, status):
    assert fpcheck(f"report {folder} --output merged")[0] == status
    released, merged = read(f"{folder}/report.json"), read("merged/report.json")
    assert list(losses(released, merged, free_keys=["entries"])) == []
    for find in released["finds"]:
        assert list(losses(find["case"], read(f"merged/finds/{find['file']}"))) == []
    for view in ("report.html", "junit.xml", "summary.md"):
        assert Path("merged", view).read_text()


def test_a_killed_run_opens_with_the_results_in_its_journal():
    assert [result["statement"] for result in read("killed/report.json")["results"]] == [
        "gadget-twin"
    ]
    opened = report(["killed"])
    assert [result.statement for result in opened.results] == ["gadget-twin", "gadget-nor"]
    assert {test.partition("[")[0] for test in opened.not_run} == {
        "test_threshold",
        "test_norm_bound",
    }
    assert opened.status == 3


def test_shards_merge():
    merged = report(["shard-1", "shard-2"])
    statements = {result.statement for result in merged.results}
    assert statements == {"gadget-twin", "gadget-nor", "gadget-threshold", "norm-bound"}
    assert merged.status == 0


def test_a_report_is_compared_with_an_earlier_one():
    changes = "\n".join(report(["shard-1", "shard-2"], earlier="failed").changes)
    for find in read("failed/report.json")["finds"]:
        assert find["message"] in changes
    assert report(["failed"], earlier="failed").changes == []
