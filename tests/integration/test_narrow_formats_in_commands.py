"""Every command works in FP4, or refuses a format in one line."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from fpcheck.conformance.trials import families
from fpcheck.reference import get_activation

COMMANDS = [
    "build t.csv --activation relu -o net.safetensors",
    "depths",
    "prove twin",
    "audit gelu",
    "certify model.safetensors x.npy --eps 0.1",
    "iterate x*x --range 0 1",
    "probe reference",
    "baseline reference before.json --record",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("fmt", "cause"), [("mxfp4", "block format"), ("e8m0", "only the scales")])
def test_formats_that_nothing_is_computed_in(fpcheck, command, fmt, cause):
    save_file({"0.weight": np.eye(2, dtype=np.float32)}, "model.safetensors")
    np.save("x.npy", np.eye(2))
    status, out, err = fpcheck(f"{command} --format {fmt}", table="x,f,h,g\n1,1,1,1\n")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err


def test_the_catalogue_in_fp4_and_in_its_namesake(fpcheck):
    status, out, err = fpcheck("prove --format fp4,e2m1")
    assert status == 0, out
    assert "write float4_e2m1fn" in err


def test_a_kernel_is_not_given_the_nan_that_its_dtype_lacks(fpcheck):
    Path("fp4_kernel.py").write_text("def identity(x):\n    return x.copy()\n")
    options = "--implementation fp4_kernel:identity --no-theorems --vectors-only"
    status, out, _ = fpcheck(f"audit x --format fp4 {options}")
    assert status == 0
    assert "no fault on all 16 finite inputs" in out
    assert "non-finite" not in out


def test_the_suites_option(pytester):
    noted = pytester.runpytest_inprocess("--fpcheck-format=e3m2", "--collect-only", "-q")
    noted.stderr.fnmatch_lines(["fpcheck: e3m2 is the IEEE-style format*float6_e3m2fn*"])
    for fmt, cause in [("mxfp4", "block format"), ("e8m0", "only the scales")]:
        refused = pytester.runpytest_inprocess(f"--fpcheck-format={fmt}")
        assert refused.ret == pytest.ExitCode.USAGE_ERROR
        refused.stderr.fnmatch_lines([f"*{cause}*"])


def test_no_trial_holds_the_nan_that_fp4_lacks():
    relu = get_activation("relu", "fp4")
    trials = list(families.overflow([relu], np.random.default_rng(0)))
    assert trials
    assert all(relu.format.contains(trial.x).all() for trial in trials)
    assert all(relu.format.contains(trial.upstream).all() for trial in trials)
