"""`fpcheck audit` as a user runs it: outcomes, files, baselines and bad input."""

import json
import math
import re
import shutil
from importlib.util import cache_from_source
from pathlib import Path

import numpy as np
import pytest
from few_layouts import few_layouts  # noqa: F401
from locations import DATA, HELPERS
from oracles import assert_bits, mpfr_activation

from fpcheck.cli import main
from fpcheck.reference import get_activation, get_format
from fpcheck.reference.activations.definitions import BUILT_IN
from fpcheck.reference.arithmetic.exact import add, multiply


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    shutil.copy(HELPERS / "faulty_kernels.py", tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)

    def run(activation, *options, fmt="float16", kernel=None):
        options += ("--implementation", f"mine:{kernel}", "--no-theorems") if kernel else ()
        return main(["audit", activation, "--format", fmt, *options]), *capsys.readouterr()

    return run


def results(name="out.json"):
    return {it["statement"]: it for it in json.loads(Path(name).read_text())["results"]}


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("fmt", ["e4m3", "float16"])
def test_every_built_in_with_a_flat_tail_holds(audit, name, fmt):
    status, out, err = audit(name, "--json", "out.json", fmt=fmt)
    covered = name not in ("leaky_relu", "sin")
    assert (status, err, "Theorem 3.1 holds" in out) == (0 if covered else 3, "", covered)
    assert max(map(len, out.splitlines())) <= 100
    unit = {k: float.fromhex(v) for k, v in results()["condition-separation"]["witness"].items()}
    activation, fmt = get_activation(name, fmt), get_format(fmt)
    pre = [add(fmt, multiply(fmt, unit["w"], x), unit["b"]) for x in (0.0, fmt.smallest)]
    assert activation.at(pre[0]).value != activation.at(pre[1]).value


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
    assert (status, "impossible" in out) == (1, True)
    assert results()[f"condition-{condition}"]["verdict"] == "refuted"
    assert results()["theorem-3.1"]["witness"] == {
        "x1": (0.0).hex(),
        "x2": get_format(fmt).smallest.hex(),
    }


def test_no_unit_at_all_separates_a_refuted_pair():
    activation = get_activation("max(x - 8, 0)", "e4m3")
    w, b = np.meshgrid(*[activation.format.values().astype(activation.format.dtype)] * 2)
    least = np.array(activation.format.smallest).astype(w.dtype)
    assert (activation.value(w * least + b) == activation.value(b)).all()
    assert main(["audit", activation.name, "--format", "e4m3"]) == 1
    assert main(["audit", "max(x - 7.5, 0)", "--format", "e4m3"]) == 3


def test_a_network_that_fails_is_no_refutation(audit):
    status, out, _ = audit("max(x, 0) + max(9 - 99*abs(x + 5.5), 0)", fmt="e4m3")
    assert (status, "has not the shape" in out) == (3, True)


def test_poles_undefined_ranges_and_unknown_entries(audit):
    out = audit("sqrt(x + 2)/(x - 0.1)/(x - 4)", "--no-theorems", fmt="e4m3")[1]
    assert "through 0 between 0.09375 and 0.102" in out
    assert "σ is undefined (a pole, or no real value) at 56 inputs: [-240, -2.25] 4" in out
    assert "σ′ is undefined (a pole, or no real value) at 1 input: -2" in out
    assert "Poles" not in audit("where(x > 0, 1/(x + 1.1), x)", "--no-theorems", fmt="fp32")[1]
    options = "--no-theorems", "--table", "t.npz", "--json", "out.json"
    status, out, _ = audit("1.5*exp(log(abs(x)))", *options, fmt="e5m2")
    table = np.load("t.npz")
    assert (status, results()["rounding"]["verdict"], "σ is unknown" in out) == (3, "unknown", True)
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


def test_json_page_and_reproducers(audit):
    options = "--json", "out.json", "--html", "out.html", "--reproducers", "programs"
    status, out, _ = audit("tanh", *options, kernel="tanh_with_a_flipped_slope")
    (fault,) = json.loads(Path("out.json").read_text())["faults"]
    assert (status, fault["kind"], fault["of"], fault["count"]) == (
        1,
        "wrong-sign",
        "derivative",
        1,
    )
    assert [float.fromhex(fault[key]) for key in ("x", "got")] == [
        -2,
        -float.fromhex(fault["expected"]),
    ]
    assert re.search(r"wrong-sign +σ′ +1 +-2 +-2 +-0.0707 +0.0707", out)
    assert Path("programs/derivative_wrong_sign.py").read_text() == fault["reproducer"]
    page = Path("out.html").read_text()
    assert (page.count("<svg"), page.count('class="marks wrong-sign"')) == (6, 3)
    assert re.findall(r"(?:src|href)=\"([^\"]*)|<script|url\(", page) == ["data:,"]


@pytest.mark.parametrize("formula", ["where(x<0, x, 1)", "0", "log(-1)", "exp(x)", "1e-320*x"])
def test_a_page_for_any_formula_keeps_its_text_as_text(audit, formula):
    audit(formula, "--html", "out.html", "--no-theorems", fmt="e11m2")
    page = Path("out.html").read_text()
    assert (page.count("<svg"), "x<0" in page, "nan " in page.split("</style>")[1]) == (
        4,
        False,
        False,
    )


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # of other tests' garbage
@pytest.mark.parametrize(
    ("formula", "fmt", "options"),
    [("exp(exp(exp(exp(exp(x)))))", "e4m3", []), ("1e-300*x", "e11m1", ["--no-theorems"])],
)
def test_no_warning_leaks(audit, formula, fmt, options):
    _, out, err = audit(formula, "--html", "out.html", *options, fmt=fmt)
    assert (out.startswith(formula), err) == (True, "")


def spoil(*lines):
    body = "".join(f"\n    {line}" for line in lines)
    head = "from mine import *\ndef kernel(x):\n    value, slope = good_tanh(x)"
    source = Path("next.py").resolve()
    source.write_text(f"{head}{body}\n    return value, slope")
    Path(cache_from_source(source)).unlink(missing_ok=True)


@pytest.mark.parametrize("fmt", ["float16", "float32"])
def test_a_baseline_fails_only_on_what_is_new_or_worse(audit, fmt):
    def run(*lines, option="--baseline"):
        spoil(*lines)
        options = "--implementation", "next:kernel", "--no-theorems", option, "base.json"
        status, out, _ = audit("tanh", *options, fmt=fmt)
        return status, " ".join(out.split())

    holes, error = "slope[(x > 20) & (x < 30)] = np.nan", "slope[x == 1] *= 1.25"
    assert run(holes, error, option="--json")[0] == 1
    for lines, status, words in [
        ((holes, error), 0, "Nothing is new or worse"),
        ((error,), 0, "Fixed: nan in the derivative."),
        ((holes.replace("30", "25"), error), 0, "Better: nan in the derivative"),
        ((holes.replace("30", "40"), error), 1, "Worse: nan in the derivative"),
        (
            (holes, error.replace("1.25", "1.5")),
            1,
            "Worse: beyond-max-ulps in the derivative (up to",
        ),
        (("slope[x == 40] = np.nan", error), 1, "on inputs that did not have it"),
        ((holes, error, "value[x == 2] = np.inf"), 1, "New: overflow in the value"),
        (("return value",), 1, "the baseline checked it"),
    ]:
        found = run(*lines)
        assert (found[0], words in found[1]) == (status, True), found


def test_a_baseline_covers_the_theorem_too(audit):
    assert audit("sin", "--json", "base.json", fmt="e4m3")[0] == 3
    text = Path("base.json").read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        Path("base.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert audit("sin", "--baseline", "base.json", fmt="e4m3")[0] == 0
    passed = text.replace('"unknown",', '"sampled",').replace('"passed": false', '"passed": true')
    Path("base.json").write_text(passed)
    assert audit("sin", "--baseline", "base.json", fmt="e4m3")[0] == 3


def test_a_stored_baseline_of_version_1_opens(audit):
    baseline = str(DATA / "audit-v1.json")
    status, out, _ = audit("tanh", "--baseline", baseline, kernel="good_tanh")
    assert (status, "Fixed: wrong-sign in the derivative." in out) == (0, True)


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
    holder = document = json.loads((DATA / "audit-v1.json").read_text())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    Path("base.json").write_text(json.dumps(document))
    status, out, err = audit("tanh", "--baseline", "base.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize("kernel", ["finite_only", "chatty_and_destructive", "tanh_values"])
def test_odd_but_right_kernels_pass(audit, kernel):
    status, out, err = audit("tanh", kernel=kernel)
    assert (status, err, "hello" in out) == (0, "", False)
    assert ("σ′ was not checked" in out) == (kernel == "tanh_values")


@pytest.mark.parametrize(
    ("kernel", "status", "words"),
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
def test_a_kernel_that_misbehaves_gets_one_line(audit, kernel, status, words):
    found, out, err = audit("tanh", "--timeout", "2" if kernel == "hangs" else "30", kernel=kernel)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert words in err


@pytest.mark.parametrize(
    ("options", "fmt", "status", "words"),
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
        (["--baseline", "mine.py"], "fp16", 2, "not JSON"),
        (["--baseline", "base.json"], "bf16", 2, "its format is 'float16'"),
        (["--baseline", "base.json", "--json", "base.json"], "fp16", 2, "would overwrite"),
    ],
)
def test_bad_requests(audit, options, fmt, status, words):
    shutil.copy(DATA / "audit-v1.json", "base.json")
    found, out, err = audit("tanh", *options, fmt=fmt)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert words in err
