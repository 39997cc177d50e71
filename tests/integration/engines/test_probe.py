"""`fpcheck probe` finds the declaration that an engine follows, or says that there is none."""

import ast
import re

import pytest
import sample_engines
import sample_kernels
from engine_runs import remember_declared_sums

from fpcheck.engines import probe
from fpcheck.reference import Arithmetic, DeclaredEngine


@pytest.fixture(autouse=True)
def no_repeated_sums(monkeypatch):
    remember_declared_sums(monkeypatch)


@pytest.mark.parametrize(
    ("engine", "fmt", "accumulator", "order"),
    [
        (sample_engines.WideSums, "bfloat16", "float32", "left-to-right"),
        (sample_engines.InBlocks, "e5m2", "float8_e5m2", "blocks(16)"),
        (sample_engines.PairwiseBackward, "float32", "float32", "left-to-right"),
    ],
)
@pytest.mark.usefixtures("few_large_trials")
def test_the_probe_finds_what_was_declared(engine, fmt, accumulator, order):
    findings = probe(engine, fmt, activations=["relu"])
    assert findings.status == 0
    assert findings.unexplained == []
    assert findings.arithmetic == Arithmetic(**engine.arithmetic)
    report = findings.as_json()
    assert (report["accumulator"], report["order"]) == (accumulator, order)
    assert (report["fma"], report["flushes_subnormals"]) == (False, False)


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
    findings = probe(DeclaredEngine(Arithmetic(**declared)), "float16", activations=["relu"])
    pasted = ast.parse("\n".join(findings.summary())).body[0].value
    assert Arithmetic(**ast.literal_eval(pasted)["float16"]) == Arithmetic(**declared)


def test_the_probe_says_what_it_cannot_explain():
    findings = probe(sample_engines.NoTranspose, "e5m2", activations=["relu"])
    assert findings.status == 3
    assert "Not explained: no known fault fits" in "".join(findings.summary())


@pytest.mark.parametrize("kernel", ["ZerosWhenLarge", "DroppedSplit", "NanToZero"])
def test_the_probe_finds_no_declaration_for_a_broken_kernel(kernel):
    kernel = getattr(sample_kernels, kernel)
    findings = probe(kernel, kernel.broken_in, activations=["relu"])
    assert findings.status == 3
    assert re.search(kernel.cause, findings.unexplained[-1])
