"""`--fpcheck-engine`, `probe`, `baseline` and `export` as a user runs them; and the adapters."""

import ast
import json
import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import sample_engines
import sample_kernels
from locations import DATA, EXAMPLES, HELPERS

from fpcheck.cli import main
from fpcheck.conformance import large
from fpcheck.conformance.baselines import corpus as baselines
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
from fpcheck.reference.constructions.flat_tail import gradients


def needs(module):
    """pytester forgets what a test imports, and a second import of jax crashes."""
    if not find_spec(module):
        pytest.skip(f"needs {module}")


@pytest.fixture
def few_large_trials(monkeypatch):
    """For engines that are slow, and whose faults are not of size."""
    monkeypatch.setattr(large, "SECONDS_OF_A_RUN", 0)
    monkeypatch.setattr(baselines, "SECONDS_OF_A_RUN", 0.5)


@pytest.fixture
def suite(pytester):
    for name in ("sample_engines.py", "sample_kernels.py", "oracles.py"):
        shutil.copy(HELPERS / name, pytester.path)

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
            r"Saved as .*\.fpcheck/cases/find-engine-random-\w+\.json",
        ]
    )
    result = suite("mine:Engine", *options)
    result.stdout.re_match_lines([r".*test_saved_case.* FAILED", r".*random.* FAILED"])
    pytester.makepyfile(mine="from sample_engines import Plain as Engine")
    (pytester.path / ".fpcheck/cases/engine-float32-torn.json").write_text('{"version": 1, "tri')
    result = suite("mine:Engine", *options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*torn.json: not JSON*mend or delete it"])


def test_a_slow_engine_does_not_fail_on_the_large_case_of_another(suite, pytester):
    zeros = ["0*256"] * 256
    trial = {"format": "float16", "activation": "relu", "x": zeros, "upstream": zeros}
    trial["layers"] = [{"weights": zeros, "bias": zeros[0]}]
    case = {"version": 1, "engine": "other:Engine", "cause": "", "trial": trial}
    (pytester.path / "engine-float16-large.json").write_text(json.dumps(case))
    options = "--fpcheck-cases=.", "--fpcheck-engine-timeout=1", "-k", "saved"
    suite("sample_kernels:Slow", *options).assert_outcomes(skipped=1)


def test_a_saved_case_of_version_1_replays(suite):
    options = "--fpcheck-format=fp32", f"--fpcheck-cases={DATA}", "-k", "saved"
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


def test_the_closing_table_says_which_shapes_were_covered_and_which_not(suite):
    options = "--fpcheck-format=bf16", "--fpcheck-effort=0.2", "-k", "tiles"
    result = suite("sample_kernels:Slow", *options)
    result.assert_outcomes(passed=1)
    result.stdout.re_match_lines(
        [
            "Shapes, as batch × terms of a sum × units:",
            r"  engine-tiles in bf16: covered \d+ shapes in both passes, up to \d+×\d+×\d+",
            r"  engine-tiles in bf16: not run: \d+ of \d+ large trials, .* has no time for them",
        ]
    )


def test_a_fault_of_size_fails_the_run_with_no_declaration_too(suite, pytester):
    pytester.makepyfile(
        mine="""
        import numpy as np
        from fpcheck.reference import ReferenceEngine

        class Engine(ReferenceEngine):
            def forward(self, network, x):
                is_large = len(x) >= 32 and network.inputs >= 64 and network.outputs >= 32
                return np.where(is_large, 0.0, super().forward(network, x))
        """
    )
    result = suite("mine:Engine", "--fpcheck-format=bf16", "-k", "tiles")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "Likely cause: *every wrong result is 0 (it takes widths of 64-32 and a batch of 32)",
            "Before shrinking, with widths *: * results are wrong, within *",
        ]
    )


def test_a_night_that_ends_while_a_crash_is_shrunk_reports_it(suite, pytester):
    pytester.makepyfile(
        mine="""
        import os, pathlib, time

        if pathlib.Path("crashed").exists():
            time.sleep(600)

        class Engine:
            formats = ("float16",)

            def forward(self, network, x):
                pathlib.Path("crashed").touch()
                os.abort()
        """
    )
    result = suite("mine:Engine", "--fpcheck-hours=0.003", "-k", "batches")
    report = json.loads((pytester.path / "fpcheck-report/report.json").read_text())
    assert result.ret == 1
    assert [it["message"][:30] for it in report["finds"]] == ["the engine crashed its process"]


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
@pytest.mark.usefixtures("few_large_trials")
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
@pytest.mark.usefixtures("few_large_trials")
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


@pytest.mark.parametrize("kernel", ["ZerosWhenLarge", "DroppedSplit", "NanToZero"])
def test_the_probe_finds_no_declaration_for_a_broken_kernel(kernel):
    kernel = getattr(sample_kernels, kernel)
    found = probe(kernel, kernel.broken_in, activations=["relu"])
    assert found.status == 3
    assert re.search(kernel.cause, found.unexplained[-1])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A baseline of the sound kernel."""
    file = tmp_path_factory.mktemp("baseline") / "kernel.json"
    record_baseline(sample_kernels.Kernel, file, formats=["bfloat16"])
    return file


@pytest.mark.parametrize(
    ("kernel", "part"),
    [
        ("Kernel", None),
        ("FirstTilesOnly", "forward"),
        ("DroppedSplit", "forward"),
        ("HalfPrecisionWorkspaceBackward", "backward"),
        ("LosingNanWhenLarge", "forward"),
    ],
)
def test_a_baseline_holds_large_products(recorded, kernel, part):
    lines = []
    changed = compare_baseline(getattr(sample_kernels, kernel), recorded, tell=lines.append)
    assert part in {it.part for it in changed} if part else changed == []
    assert "32×16384×32" in lines[0]
    assert recorded.stat().st_size < 2 * 10**6


@pytest.mark.usefixtures("few_large_trials")
def test_a_baseline_says_what_a_slower_engine_has_no_time_for(recorded, caplog):
    assert compare_baseline(sample_kernels.Slow, recorded) == []
    assert re.search("bfloat16: not run: .*515×577×513", caplog.text)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"shape": [2**22, 2**22, 1]}, "at most 4,194,304 numbers"),
        ({"shape": [32, 32, 33]}, "not of shape"),
        ({"shape": [0, 1, 1]}, "Expected `int` >= 1"),
        ({"forward": "AAAAAAAAAAAAAAAAAAAAAAAA"}, "results"),
        ({"tile": "other"}, "no tile 'other'"),
    ],
)
def test_a_damaged_large_trial_is_named(recorded, fpcheck, damage, words):
    stored = json.loads(recorded.read_text())
    stored["trials"] = stored["trials"][:1]
    stored["large"][0]["products"][0] |= damage
    Path("it.json").write_text(json.dumps(stored))
    status, _, printed = fpcheck("baseline reference it.json")
    assert (status, printed.count("\n"), words in printed) == (2, 1, True)


@pytest.mark.usefixtures("few_large_trials")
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
    monkeypatch.chdir(HELPERS)
    assert main(["baseline", "sample_engines:ForwardOnly", str(file)]) == 1
    assert "lost: the engine has no such pass" in capsys.readouterr().out
    file.write_text(file.read_text().replace('"upstream"', '"up"', 1))
    assert main(["baseline", "reference", str(file)]) == 2
    assert "trial 1 is damaged" in capsys.readouterr().err


def test_our_own_engine_and_constructions_have_not_moved(monkeypatch):
    """The first release wrote this file. After a deliberate change, record a second one."""
    file, lines = DATA / "reference-baseline.json", []
    assert compare_baseline("reference", file, tell=lines.append) == []
    assert lines == ["This baseline holds no large product. Record it again to add them."]
    real = gradients.gradient_path_terms
    monkeypatch.setattr(
        gradients, "gradient_path_terms", lambda *given: real(*given[:-1], -given[-1])
    )
    changed = compare_baseline("reference", DATA / "reference-baseline.json")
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
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= 11
    result.stdout.fnmatch_lines(["  engine-long in *: covered *"])


def test_a_real_framework_passes_under_its_probed_declaration(suite):
    needs("onnxruntime")
    command = "probe onnxruntime --format fp32 --json probe.json"
    assert subprocess.run([sys.executable, "-m", "fpcheck", *command.split()]).returncode == 0
    assert json.loads(Path("probe.json").read_text())["accumulator"] == "float32"
    result = suite("onnxruntime", "--fpcheck-arithmetic=probe.json", "--fpcheck-effort=0.5")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["engine-widths *fp32*"])


def test_every_exported_activation_runs_in_onnx_runtime(tmp_path, capsys):
    runtime, onnx = map(pytest.importorskip, ("onnxruntime", "onnx"))
    from fpcheck.targets.frameworks.onnx_export import OPERATORS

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
    suite("c_engine:Dense", "--fpcheck-effort=0.3").assert_outcomes(passed=15)
    Path("dense.c").write_text(
        source.replace("k < inputs", "k < (inputs < 8 ? inputs : inputs & ~7)")
    )
    result = suite("c_engine:Dense", "-k", "cancellation")
    result.stdout.fnmatch_lines(["Likely cause: the forward sum drops the terms after*run of 8*"])
