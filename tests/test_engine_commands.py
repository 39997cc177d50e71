"""`--fpcheck-engine`, `probe`, `baseline` and `export` as a user runs them; and the adapters."""

import ast
import json
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import sample_engines

from fpcheck.cli import main
from fpcheck.engines import compare_baseline, probe, record_baseline
from fpcheck.reference import (
    Arithmetic,
    DeclaredEngine,
    Layer,
    Network,
    forward,
    get_activation,
    save_network,
)
from fpcheck.reference.constructions import gradients

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"


def needs(module):
    """pytester forgets what a test imports, and a second import of jax crashes."""
    if not find_spec(module):
        pytest.skip(f"needs {module}")


@pytest.fixture
def suite(pytester):
    for name in ("sample_engines.py", "oracles.py"):
        shutil.copy(HERE / name, pytester.path)

    def run(engine, *options):
        selection = "--pyargs", "fpcheck.props", f"--fpcheck-engine={engine}", "--fpcheck-seed=0"
        return pytester.runpytest_subprocess(*selection, *options)

    return run


def test_a_failure_is_saved_and_replays_first(suite, pytester):
    pytester.makepyfile(mine="from sample_engines import ReversedBackward as Engine")
    options = "--fpcheck-format=fp32", "-v", "-k", "random or saved"
    result = suite("mine:Engine", *options, "-n2")
    assert result.ret == 1
    result.stdout.re_match_lines(
        [
            "Likely cause: the backward sum runs in reverse",
            r"In float32, widths 1-3, batch 1: backward\[0, 0\] is .*, expected ",
            r"Saved as .*\.fpcheck/cases/engine-float32-\w+\.json",
        ]
    )
    result = suite("mine:Engine", *options)
    result.stdout.re_match_lines([r".*test_saved_case.* FAILED", r".*random.* FAILED"])
    pytester.makepyfile(mine="from sample_engines import Plain as Engine")
    (pytester.path / ".fpcheck/cases/engine-float32-torn.json").write_text('{"version": 1, "tri')
    result = suite("mine:Engine", *options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*torn.json: not JSON*mend or delete it"])


def test_a_saved_case_of_version_1_replays(suite):
    options = "--fpcheck-format=fp32", f"--fpcheck-cases={HERE / 'data'}", "-k", "saved"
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


@pytest.mark.parametrize(
    ("engine", "option", "words"),
    [
        ("nowhere:Engine", "-q", "does not load: it raised ModuleNotFoundError"),
        ("tensorflow", "-q", "unknown engine"),
        ("sample_engines:flush", "-q", "has no method forward"),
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
    assert (result.ret, "Traceback" in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, False)
    assert words in result.stderr.str()


@pytest.mark.parametrize(
    ("engine", "fmt", "facts"),
    [
        ("WideSums", "bfloat16", ("float32", False, False, "left-to-right")),
        ("InBlocks", "e5m2", ("float8_e5m2", False, False, "blocks(16)")),
        ("PairwiseBackward", "float32", ("float32", False, False, "left-to-right")),
    ],
)
def test_the_probe_finds_what_was_declared(engine, fmt, facts):
    engine = getattr(sample_engines, engine)
    found = probe(engine, fmt, activations=["relu"])
    report = found.as_json()
    assert (
        tuple(report[key] for key in ("accumulator", "fma", "flushes_subnormals", "order")) == facts
    )
    assert (found.status, found.unexplained, found.arithmetic) == (
        0,
        [],
        Arithmetic(**engine.arithmetic),
    )


@pytest.mark.parametrize(
    "declared",
    [
        {"fma": True, "flushes_subnormals": True},
        {
            "accumulator": "float32",
            "rounds_products": True,
            "bias": "after-rounding",
            "saturates": True,
        },
        {"order": "lanes(8, fold, tail)", "when": [{"terms": (1, 19), "order": "left-to-right"}]},
    ],
    ids=str,
)
def test_the_probe_reads_back_a_declared_engine(declared):
    found = probe(DeclaredEngine(Arithmetic(**declared)), "float16", activations=["relu"])
    pasted = ast.parse("\n".join(found.summary())).body[0].value
    assert Arithmetic(**ast.literal_eval(pasted)["float16"]) == Arithmetic(**declared)


def test_the_probe_says_what_it_cannot_explain():
    found = probe(sample_engines.NoTranspose, "e5m2", activations=["relu"])
    assert (found.status, "Not explained: no known fault fits" in "".join(found.summary())) == (
        3,
        True,
    )


def test_a_baseline_reports_exactly_what_changed(tmp_path, capsys, monkeypatch):
    class Nudged(sample_engines.Plain):
        def backward(self, network, x, upstream):
            gradients = super().backward(network, x, upstream)
            if len(x) == 129:
                gradients[128, 1] = network.format.next_up(gradients[128, 1])
            return gradients

    file = tmp_path / "base.json"
    assert record_baseline(sample_engines.Plain, file, formats=["e5m2"]) > 50
    (difference,) = compare_baseline(Nudged, file)
    assert (difference.part, difference.results, "batch 129" in difference.trial) == (
        "backward",
        1,
        True,
    )
    assert difference.detail.startswith("of 516, up to 1 ulps: [128, 1] was ")
    assert {
        it.detail.split(", ")[1][:22] for it in compare_baseline(sample_engines.FromZero, file)
    } == {"the sign of zero alone"}
    monkeypatch.chdir(HERE)
    assert main(["baseline", "sample_engines:ForwardOnly", str(file)]) == 1
    assert "lost: the engine has no such pass" in capsys.readouterr().out
    file.write_text(file.read_text().replace('"upstream"', '"up"', 1))
    assert main(["baseline", "reference", str(file)]) == 2
    assert "trial 1 is damaged" in capsys.readouterr().err


def test_our_own_engine_and_constructions_have_not_moved(monkeypatch):
    """After a deliberate change of the construction, record this file again."""
    assert compare_baseline("reference", HERE / "data" / "reference-baseline.json") == []
    real = gradients.carrier_terms
    monkeypatch.setattr(gradients, "carrier_terms", lambda c, n, k, z, g: real(c, n, k, z, -g))
    changed = compare_baseline("reference", HERE / "data" / "reference-baseline.json")
    assert {it.part for it in changed} == {"construction"}


@pytest.mark.parametrize(
    ("engine", "module", "fmt"),
    [
        ("torch", "torch", "bf16"),
        ("jax", "jax", "fp32"),
        ("jax-jit", "jax", "bf16"),
        ("onnxruntime", "onnxruntime", "fp16"),
    ],
)
def test_a_real_framework_passes_under_its_own_declaration(suite, engine, module, fmt):
    needs(module)
    options = f"--fpcheck-format={fmt}", "--fpcheck-engine-timeout=120", "-k", "not survival"
    result = suite(engine, *options, f"--fpcheck-effort={0.05 if module == 'jax' else 0.3}")
    result.assert_outcomes(passed=9)


def test_a_real_framework_passes_under_its_probed_declaration(suite):
    needs("onnxruntime")
    command = "probe onnxruntime --format fp32 --json probe.json"
    assert subprocess.run([sys.executable, "-m", "fpcheck", *command.split()]).returncode == 0
    assert json.loads(Path("probe.json").read_text())["accumulator"] == "float32"
    result = suite("onnxruntime", "--fpcheck-arithmetic=probe.json")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["engine-widths *fp32*"])


def test_every_exported_activation_runs_in_onnx_runtime(tmp_path, capsys):
    runtime, onnx = map(pytest.importorskip, ("onnxruntime", "onnx"))
    from fpcheck.adapters.onnx_export import OPERATORS

    layers = [Layer.from_dense([[1, 2], [-3, 0.5]], [0, 1]), Layer.from_dense([[1, 4]], [9])]
    x, saved, exported = np.float32([[0.5, -1], [1, 0.25]]), tmp_path / "net", tmp_path / "net.onnx"
    for name in [*OPERATORS, "x^3"]:
        save_network(network := Network(get_activation(name, "float32"), layers), saved)
        assert main(["export", str(saved), "-o", str(exported)]) == (3 if name == "x^3" else 0)
        onnx.checker.check_model(exported, full_check=True)
        if name in OPERATORS:
            (got,) = runtime.InferenceSession(exported).run(None, {"x": x})
            np.testing.assert_allclose(got, forward(network, x), rtol=1e-5, err_msg=name)
    assert "no operator for x^3" in capsys.readouterr().err


def test_the_autograd_example(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "torch_autograd.py"), run_name="__main__")
    assert "[7.0, 0.25, -1000.0, 0.0, -2.0, " in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example(suite):
    shutil.copy(EXAMPLES / "c_engine.py", ".")
    source = (EXAMPLES / "dense.c").read_text()
    Path("dense.c").write_text(source)
    suite("c_engine:Dense").assert_outcomes(passed=11)
    Path("dense.c").write_text(
        source.replace("k < inputs", "k < (inputs < 8 ? inputs : inputs & ~7)")
    )
    result = suite("c_engine:Dense", "-k", "cancellation")
    result.stdout.fnmatch_lines(["Likely cause: the forward sum drops the terms after*run of 8*"])
