"""torch's and jax's functions and modules, by name and as objects, and the programs for them."""

from functools import partial

import numpy as np
import pytest
from audit_fixtures import (  # noqa: F401
    few_layouts,
    keep_layouts,
    no_short_runs,
    no_worker_process,
    run_here,
    summary_text,
)

from fpcheck.audit import audit
from fpcheck.audit.array_kernel import ArrayKernelUnderTest
from fpcheck.audit.array_programs import array_program
from fpcheck.reference import BadInput, get_format

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("no_worker_process")

X = np.array([[-2.0, 9.0], [1.0, -1.0]])
LEAKY = [[-0.5, 9], [1, -0.25]]


def held(implementation, fmt="float16"):
    return ArrayKernelUnderTest(implementation, get_format(fmt), seconds=60)


def values_in_audit_and_program(kernel, x):
    names = {}
    program = array_program(kernel.facts, "A title", [f"found = values({x.tolist()})"])
    exec(program, names)
    assert "fpcheck" not in program
    assert names["found"].tolist() == kernel.run(x).values.tolist()
    return names["found"].tolist()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("torch:nn.LeakyReLU(0.25)", LEAKY),
        ("torch:nn.functional.leaky_relu(0.25)", LEAKY),
        ("torch:nn.PReLU", LEAKY),
        ("torch.nn:PReLU(1, 0.25)", LEAKY),
        ("jax:nn.leaky_relu(0.25)", LEAKY),
        ("torch:nn.Dropout(0.99)", X.tolist()),
        (
            "torch:nn.functional.softmax(dim=-1)",
            [[1.6689300537109375e-05, 1], [0.880859375, 0.11920166015625]],
        ),
        ("torch:Tensor.to(torch.float8_e5m2)", [[-2, 8], [1, -1]]),
        ("jax:numpy.astype(jnp.float8_e5m2)", [[-2, 8], [1, -1]]),
    ],
)
def test_names(name, wanted):
    assert values_in_audit_and_program(held(name), X) == wanted


@pytest.mark.parametrize(
    "name",
    [
        "torch:nn.RMSNorm",
        "torch:nn.LayerNorm(n, 1e-6)",
        "torch:nn.functional.layer_norm(eps=1e-6)",
        "torch:nn.functional.rms_norm([n])",
    ],
)
def test_a_norm_takes_rows_of_any_length(name):
    kernel = held(name)
    assert kernel.facts["row_length"] is None
    for length in (2, 6):
        signs = np.resize([1.0, -1.0], (1, length))
        assert values_in_audit_and_program(kernel, 4 * signs) == signs.tolist()


def test_a_norm_that_was_made_for_one_length_says_so():
    assert held(torch.nn.RMSNorm(96)).facts["row_length"] == 96


def users_objects():
    slope = 0.25

    class Leaky(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("slope", torch.tensor(slope))
            self.act = self.leak

        def leak(self, x):
            return torch.where(x > 0, x, self.slope * x)

        def forward(self, x):
            return self.act(x)

    class LeakyFunction(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.slopes = torch.where(x > 0, 1, slope).to(x.dtype)
            return context.slopes * x

        @staticmethod
        def backward(context, upstream):
            return context.slopes * upstream

    @jax.jit
    def jitted(x):
        return jax.numpy.where(x > 0, x, slope * x)

    return [
        ("torch", torch.nn.LeakyReLU(slope)),
        ("torch", torch.nn.PReLU),
        ("torch", torch.nn.Sequential(torch.nn.Dropout(0.99), Leaky())),
        ("torch", LeakyFunction),
        ("torch", partial(torch.nn.functional.leaky_relu, negative_slope=slope)),
        ("torch", lambda x: x.relu() - slope * (-x).relu()),
        ("jax", jitted),
        ("jax", lambda x: jax.nn.leaky_relu(x, slope)),
        ("numpy", lambda x: torch.nn.functional.leaky_relu(torch.from_numpy(x), slope).numpy()),
    ]


@pytest.mark.parametrize(("framework", "function"), users_objects())
def test_objects_are_taken_as_they_are(framework, function):
    kernel = held(function)
    assert kernel.framework == framework
    assert values_in_audit_and_program(kernel, X) == LEAKY
    if framework != "numpy":
        (gradient,) = kernel.run(X, upstream=np.ones_like(X)).gradients
        assert gradient.tolist() == [[0.25, 1], [1, 0.25]]


@pytest.mark.usefixtures("few_layouts", "no_short_runs")
def test_a_rounded_parameter_is_reported_and_the_users_module_is_left_alone():
    module = torch.nn.PReLU(init=0.2)
    options = {"implementation": module, "theorems": False, "max_ulps": 0}
    findings = audit("prelu(x, 0.2)", "float16", **options)
    assert (module.weight.dtype, module.training) == (torch.float32, True)
    assert "weight is 0.199951171875" in summary_text(findings)
    assert "rounded weight from 0.2." in findings.as_json()["assumptions"][1]
    with pytest.raises(AssertionError):
        run_here(findings.faults[0].reproducer)
    assert audit("prelu(x, 0.199951171875)", "float16", **options).status == 0


def test_an_absent_device_is_refused_before_a_module_is_moved():
    with pytest.raises(BadInput, match="cannot use here"):
        ArrayKernelUnderTest(torch.nn.PReLU(), get_format("float16"), seconds=60, device="cuda:99")
