"""`fpcheck audit` as a user runs it: outcomes, files, baselines and bad input."""

import html
import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from audit_fixtures import few_layouts, keep_layouts, no_short_runs, no_worker_process  # noqa: F401
from locations import DATA, HELPERS
from oracles import MAIN_BUILT_INS, assert_bits, mpfr_activation

from fpcheck.cli import main
from fpcheck.props.catalogue import claim_of
from fpcheck.reference import get_activation, get_format
from fpcheck.reference.arithmetic.exact import add, multiply

pytestmark = pytest.mark.usefixtures("few_layouts")


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that has the kernels, and gives its status, out and err."""
    shutil.copy(HELPERS / "faulty_kernels.py", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(activation, *options, fmt="float16", kernel=None):
        if kernel:
            options += ("--implementation", f"faulty_kernels:{kernel}", "--no-theorems")
        status = main(["audit", activation, "--format", fmt, *options])
        return status, *capsys.readouterr()

    return run


def results():
    """Those in out.json, by statement."""
    stored = json.loads(Path("out.json").read_text())["results"]
    return {result["statement"]: result for result in stored}


@pytest.mark.parametrize("name", MAIN_BUILT_INS)
@pytest.mark.parametrize("fmt", ["e4m3", "float16"])
def test_every_main_built_in_holds(audit, name, fmt):
    status, out, err = audit(name, "--json", "out.json", fmt=fmt)
    assert (status, err) == (0, "")
    assert "Theorem 3.1 holds" in out
    assert max(map(len, out.splitlines())) <= 100

    witness = results()["condition-separation"]["witness"]
    weight, bias = float.fromhex(witness["w"]), float.fromhex(witness["b"])
    activation = get_activation(name, fmt)
    fmt = activation.format

    def unit(x):
        return activation.at(add(fmt, multiply(fmt, weight, x), bias)).value

    assert unit(0.0) != unit(fmt.smallest)


@pytest.mark.parametrize("fmt", ["e5m2", "float16", "float32"])
@pytest.mark.parametrize(
    ("formula", "condition"),
    [
        ("1", "separation"),
        ("max(x - 9, 0)", "separation"),
        ("2*x", "gain"),
        ("where(x > 0, 1, 0)", "delivery"),
    ],
)
def test_what_is_impossible_is_refuted(audit, formula, condition, fmt):
    status, out, _ = audit(formula, "--json", "out.json", fmt=fmt)
    assert status == 1
    assert "impossible" in out
    assert results()[f"condition-{condition}"]["verdict"] == "refuted"
    assert results()["theorem-3.1"]["witness"] == {
        "x1": (0.0).hex(),
        "x2": get_format(fmt).smallest.hex(),
    }


def test_each_statement_is_shown_with_its_claim(audit):
    _, out, _ = audit("relu", "--json", "out.json", "--html", "out.html", fmt="e4m3")
    page = html.unescape(Path("out.html").read_text())
    statements = results().keys() - {"rounding"}
    assert len(statements) == 4
    for statement in statements:
        assert f"{statement}: {claim_of(statement)}" in " ".join(out.split())
        assert claim_of(statement) in page


def test_no_unit_at_all_separates_a_refuted_pair():
    activation = get_activation("max(x - 8, 0)", "e4m3")
    values = activation.format.values().astype(activation.format.dtype)
    w, b = np.meshgrid(values, values)
    least = np.array(activation.format.smallest).astype(w.dtype)
    assert (activation.value(w * least + b) == activation.value(b)).all()
    assert main(["audit", activation.name, "--format", "e4m3"]) == 1
    assert main(["audit", "max(x - 7.5, 0)", "--format", "e4m3"]) == 3


def test_a_network_that_fails_is_no_refutation(audit):
    status, out, _ = audit("max(x, 0) + max(9 - 99*abs(x + 5.5), 0)", fmt="e4m3")
    assert status == 3
    assert "has not the shape" in out


def test_poles_undefined_ranges_and_unknown_entries(audit):
    out = audit("sqrt(x + 2)/(x - 0.1)/(x - 4)", "--no-theorems", fmt="e4m3")[1]
    assert "through 0 between 0.09375 and 0.102" in out
    assert "σ is undefined (a pole, or no real value) at 56 inputs: [-240, -2.25] 4" in out
    assert "σ′ is undefined (a pole, or no real value) at 1 input: -2" in out
    assert "Poles" not in audit("where(x > 0, 1/(x + 1.1), x)", "--no-theorems", fmt="fp32")[1]
    options = "--no-theorems", "--table", "t.npz", "--json", "out.json"
    status, out, _ = audit("1.5*exp(log(abs(x)))", *options, fmt="e5m2")
    table = np.load("t.npz")
    assert (status, results()["rounding"]["verdict"]) == (3, "unknown")
    assert "σ is unknown" in out
    assert np.isnan(table["value"][table["unknown"]]).all()
    assert table["unknown"][table["x"] == 1.5].tolist() == [True]


def test_the_table(audit):
    assert audit("x/(1+exp(-x))", "--table", "table", fmt="e5m2")[0] == 0
    table, fmt = np.load("table"), get_format("e5m2")
    assert (sorted(table), len(table["x"])) == (["derivative", "value", "x"], 247)
    expected = [mpfr_activation("swish", fmt, x) for x in table["x"].tolist()]
    assert_bits(np.stack([table["value"], table["derivative"]], axis=1), expected)


def test_a_python_definition(audit):
    Path("shapes.py").write_text(
        "import numpy\ndef gompertz(x): return x * numpy.exp(-numpy.exp(-x))"
    )
    status, out, _ = audit("shapes:gompertz", fmt="e4m3")
    assert (status, out.splitlines()[0]) == (0, "x*exp(-exp(-x)) in float8_e4m3")


@pytest.mark.usefixtures("no_short_runs")
def test_json_page_and_reproducers(audit):
    options = "--json", "out.json", "--html", "out.html", "--reproducers", "programs"
    status, out, _ = audit("tanh", *options, kernel="tanh_with_a_flipped_slope")
    assert status == 1
    assert re.search(r"wrong-sign +σ′ +1 +-2 +-2 +-0.0707 +0.0707", out)

    (fault,) = json.loads(Path("out.json").read_text())["faults"]
    assert (fault["kind"], fault["of"], fault["count"]) == ("wrong-sign", "derivative", 1)
    assert float.fromhex(fault["x"]) == -2
    assert float.fromhex(fault["got"]) == -float.fromhex(fault["expected"])
    assert Path("programs/derivative_wrong_sign.py").read_text() == fault["reproducer"]

    page = Path("out.html").read_text()
    assert (page.count("<svg"), page.count('class="marks wrong-sign"')) == (6, 3)
    outside_resources = re.findall(r"(?:src|href)=\"([^\"]*)|<script|url\(", page)
    assert outside_resources == ["data:,"]


@pytest.mark.usefixtures("no_short_runs", "no_worker_process")
def test_the_options_for_what_fails(audit):
    def run(*options):
        return audit("tanh", *options, "--html", "out.html", kernel="tanh_with_a_flipped_slope")

    assert run("--range", "-0x1.8p0", "-1e0")[0] == 0
    assert run("--range", "-inf", "-2", "--ignore", "nan,overflow")[0] == 1
    assert run("--range", "-2", "-2", "--ignore", "wrong-sign", "--ignore", "out-of-range")[0] == 0
    assert "Accepted by --ignore" in Path("out.html").read_text()
    for refused in (["--atol", "-1e-3"], ["--range", "1", "-1"], ["--fail-on", "all"]):
        status, out, err = run(*refused)
        assert (status, out, err.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("formula", ["where(x<0, x, 1)", "0", "log(-1)", "exp(x)", "1e-320*x"])
def test_a_page_for_any_formula_keeps_its_text_as_text(audit, formula):
    audit(formula, "--html", "out.html", "--no-theorems", fmt="e11m2")
    body = Path("out.html").read_text().split("</style>")[1]
    assert body.count("<svg") == 4
    assert "x<0" not in Path("out.html").read_text()
    assert "nan " not in body


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # of other tests' garbage
@pytest.mark.parametrize(
    ("formula", "fmt", "options"),
    [("exp(exp(exp(exp(exp(x)))))", "e4m3", []), ("1e-300*x", "e11m1", ["--no-theorems"])],
)
def test_no_warning_leaks(audit, formula, fmt, options):
    _, out, err = audit(formula, "--html", "out.html", *options, fmt=fmt)
    assert out.startswith(formula)
    assert err == ""


# How the kernel differs from the baseline's, the exit status, and what the output says.
CHANGES_TO_A_KERNEL = [
    ("", 0, "Nothing is new or worse"),
    ("nan_slopes=(0, 0)", 0, "Fixed: nan in the derivative."),
    ("nan_slopes=(20, 25)", 0, "Better: nan in the derivative"),
    ("nan_slopes=(20, 40)", 1, "Worse: nan in the derivative"),
    ("slope_error=1.5", 1, "Worse: beyond-max-ulps in the derivative (up to"),
    ("nan_slopes=(39.9, 40.1)", 1, "on inputs that did not have it"),
    ("overflow=True", 1, "New: overflow in the value"),
    ("slopes=False", 1, "the baseline checked it"),
]


@pytest.mark.usefixtures("no_short_runs", "no_worker_process")
@pytest.mark.parametrize("fmt", ["float16", "float32"])
def test_a_baseline_fails_only_on_what_is_new_or_worse(audit, fmt):
    status, _, _ = audit("tanh", "--json", "base.json", fmt=fmt, kernel="tanh_with_chosen_faults")
    assert status == 1
    for change, expected_status, words in CHANGES_TO_A_KERNEL:
        kernel = f"tanh_with_chosen_faults({change})"
        status, out, _ = audit("tanh", "--baseline", "base.json", fmt=fmt, kernel=kernel)
        assert status == expected_status, change
        assert words in " ".join(out.split()), change


def test_a_baseline_covers_the_theorem_too(audit):
    assert audit("x^2", "--json", "base.json", fmt="e4m3")[0] == 3
    text = Path("base.json").read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        Path("base.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert audit("x^2", "--baseline", "base.json", fmt="e4m3")[0] == 0
    passed = text.replace('"unknown",', '"sampled",').replace('"passed": false', '"passed": true')
    Path("base.json").write_text(passed)
    assert audit("x^2", "--baseline", "base.json", fmt="e4m3")[0] == 3


@pytest.mark.usefixtures("no_short_runs", "no_worker_process")
def test_a_stored_baseline_of_version_1_opens(audit):
    baseline = str(DATA / "audit-v1.json")
    status, out, _ = audit("tanh", "--baseline", baseline, kernel="good_tanh")
    assert status == 0
    assert "Fixed: wrong-sign in the derivative." in out


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (["audit"], [], "at `$.audit`"),
        (["results", 0, "passed"], "false", "at `$.results[0].passed`"),
        (["results", 0, "statement"], 1, "at `$.results[0].statement`"),
        (["faults"], [[]], "at `$.faults[0]`"),
        (["faults", 0, "survey", "count"], -1, "at `$.faults[0].survey.count`"),
        (["faults", 0, "survey", "ulps"], math.nan, "at `$.faults[0].survey.ulps`"),
        (["faults", 0, "survey", "ulps"], 10**400, "at `$.faults[0].survey.ulps`"),
        (["faults", 0, "survey", "runs"], "", "at `$.faults[0].survey.runs`"),
        (["faults", 0, "survey", "runs"], "1:2:3:4", "at `$.faults[0].survey.runs`"),
        (["faults", 0, "survey", "runs"], "5:6 1:2", "ascending runs"),
        (["faults", 0, "survey", "runs"], f"1:{2**63}", "ascending runs"),
        (["layouts"], [{}], "at `$.layouts[0]`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_baseline_is_refused_with_the_place(audit, path, value, words):
    document = json.loads((DATA / "audit-v1.json").read_text())
    parent = document
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    Path("base.json").write_text(json.dumps(document))
    status, out, err = audit("tanh", "--baseline", "base.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize("kernel", ["finite_only", "chatty_and_destructive", "tanh_values"])
def test_odd_but_right_kernels_pass(audit, kernel):
    status, out, err = audit("tanh", kernel=kernel)
    assert (status, err) == (0, "")
    assert "hello" not in out
    assert ("σ′ was not checked" in out) == (kernel == "tanh_values")


@pytest.mark.parametrize(
    ("kernel", "expected_status", "words"),
    [
        ("raises", 1, "raised ZeroDivisionError: bad luck (at x = 1000.0, for one)"),
        ("hangs", 1, "gave no answer in 2 s"),
        ("crashes", 1, "crashed its process (Aborted"),
        ("exits", 1, "raised SystemExit"),
        ("too_short", 2, "returned shape (63487,) in place of (63488,)"),
        ("nothing", 2, "returned NoneType"),
        ("absent", 2, "does not load: it raised AttributeError"),
        ("math", 2, "not a function"),
    ],
)
def test_a_kernel_that_misbehaves_gets_one_line(audit, kernel, expected_status, words):
    status, out, err = audit("tanh", "--timeout", "2" if kernel == "hangs" else "30", kernel=kernel)
    assert (status, out, err.count("\n")) == (expected_status, "", 1)
    assert words in err


@pytest.mark.parametrize(
    ("options", "fmt", "expected_status", "words"),
    [
        (["--implementation", "gelu"], "fp16", 2, "write module:function"),
        (["--implementation", "torch:tanh"], "e6m4", 2, "torch has no type"),
        (["--table", "t.npz"], "fp32", 3, "tables stop at 16 bits"),
        (["--sweep"], "fp32", 2, "needs an --implementation"),
        (["--sweep", "--implementation", "a:b"], "fp64", 3, "sweeps stop at 32 bits"),
        (["--sweep", "3/2", "--implementation", "a:b"], "fp32", 2, "1 ≤ I ≤ N"),
        (["--max-ulps", "nan"], "fp16", 2, "--max-ulps"),
        (["--json", "a", "--html", "a"], "fp16", 2, "the same file"),
        (["--json", "no/such.json"], "fp16", 2, "does not exist"),
        (["--baseline", "absent.json"], "fp16", 2, "No such file"),
        (["--baseline", "faulty_kernels.py"], "fp16", 2, "not JSON"),
        (["--baseline", "base.json"], "bf16", 2, "its format is 'float16'"),
        (["--baseline", "base.json", "--json", "base.json"], "fp16", 2, "would overwrite"),
    ],
)
def test_bad_requests(audit, options, fmt, expected_status, words):
    shutil.copy(DATA / "audit-v1.json", "base.json")
    status, out, err = audit("tanh", *options, fmt=fmt)
    assert (status, out, err.count("\n")) == (expected_status, "", 1)
    assert words in err
