"""The built-in activations: their names, their formulas, and the parameters that they take."""

import re
from collections.abc import Collection
from typing import NamedTuple

BUILT_IN = {
    "relu": "max(x, 0)",
    "elu": "where(x > 0, x, expm1(x))",
    "gelu": "x*erfc(-x/sqrt(2))/2",
    "swish": "x*sigmoid(x)",
    "sigmoid": "sigmoid(x)",
    "tanh": "tanh(x)",
    "leaky_relu": "max(x, 0.01*x)",
    "relu6": "min(max(x, 0), 6)",
    "squared_relu": "max(x, 0)^2",
    "selu": "1.0507009873554804934193349852946"
    "*where(x > 0, x, 1.6732632423543772848170429916717*expm1(x))",
    "celu": "max(x, 0) + min(expm1(x), 0)",
    "softplus": "softplus(x)",
    "softsign": "x/(1 + abs(x))",
    "mish": "x*tanh(softplus(x))",
    "hardswish": "x*min(max(x + 3, 0), 6)/6",
    "hardsigmoid": "min(max(x + 3, 0), 6)/6",
    "gelu_tanh": "x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))/2",
    "sin": "sin(x)",
    "prelu": "prelu(x, weight=0.25)",
    "hardtanh": "min(max(x, -1), 1)",
    "hardshrink": "hardshrink(x, lambd=0.5)",
    "softshrink": "softshrink(x, lambd=0.5)",
    "tanhshrink": "x - tanh(x)",
    "log_sigmoid": "log(sigmoid(x))",
    "sqrt_softplus": "sqrt(softplus(x))",
    "gelu_10": "clamp(gelu(x), -10, 10)",
    "gelu_fast": "x*(1 + tanh(0.7978845608*(x + 0.044715*x^3)))/2",
    "quick_gelu": "x*sigmoid(1.702*x)",
    "laplace": "laplace(x, mu=0.707107, sigma=0.282095)",
    "xielu": "xielu(x, alpha_p=0.8, alpha_n=0.8, beta=0.5, eps=-1e-6)",
    "linear": "x",
}
GATED = {"swiglu": "swish(x)*y", "geglu": "gelu(x)*y", "reglu": "relu(x)*y"}


class Variant(NamedTuple):
    """A formula in x and its parameters. Each has a default, or None if it must be given."""

    formula: str
    parameters: dict[str, str | None]


_LEAKY = "max(x, 0) + {leak}*min(x, 0)"
# A call takes the first variant that fits it. The last one has every parameter, in torch's order.
VARIANTS = {
    "leaky_relu": [Variant(_LEAKY.format(leak="negative_slope"), {"negative_slope": "0.01"})],
    "prelu": [Variant(_LEAKY.format(leak="weight"), {"weight": "0.25"})],
    "elu": [Variant("where(x > 0, x, alpha*expm1(x))", {"alpha": "1"})],
    "celu": [Variant("where(x > 0, x, alpha*expm1(x/alpha))", {"alpha": "1"})],
    "swish": [Variant("x*sigmoid(beta*x)", {"beta": "1"})],
    "softplus": [
        Variant("softplus(beta*x)/beta", {"beta": "1"}),
        Variant(
            "where(beta*x > threshold, x, softplus(beta*x)/beta)", {"beta": "1", "threshold": None}
        ),
    ],
    "hardtanh": [Variant("min(max(x, min_val), max_val)", {"min_val": "-1", "max_val": "1"})],
    "clamp": [
        Variant("max(x, min)", {"min": None}),
        Variant("min(x, max)", {"max": None}),
        Variant("min(max(x, min), max)", {"min": None, "max": None}),
    ],
    "threshold": [Variant("where(x > threshold, x, value)", {"threshold": None, "value": None})],
    "hardshrink": [Variant("where(abs(x) > lambd, x, 0)", {"lambd": "0.5"})],
    "softshrink": [Variant("max(x - lambd, 0) + min(x + lambd, 0)", {"lambd": "0.5"})],
    "laplace": [
        Variant("erfc((mu - x)/(sigma*sqrt(2)))/2", {"mu": "0.707107", "sigma": "0.282095"})
    ],
    "xielu": [
        Variant(
            "where(x > 0, alpha_p*x^2, alpha_n*(expm1(min(x, eps)) - x)) + beta*x",
            {"alpha_p": "0.8", "alpha_n": "0.8", "beta": "0.5", "eps": "-1e-6"},
        )
    ],
}
# What `gelu(x, approximate=...)` stands for. torch takes the words, and jax the truth values.
GELU_FORMS = {"none": "gelu", "tanh": "gelu_tanh", "False": "gelu", "True": "gelu_tanh"}

# Names match whatever their case, and with or without "_", "-" and spaces.
NAMES = {name.replace("_", ""): name for name in (*BUILT_IN, *VARIANTS, *GATED)} | {
    "silu": "swish",
    "relu2": "squared_relu",
    "relusquared": "squared_relu",
    "hardsilu": "hardswish",
    "tanhgelu": "gelu_tanh",
    "gelunew": "gelu_tanh",
    "geluaccurate": "gelu_tanh",
    "gelupytorchtanh": "gelu_tanh",
    "gelupythontanh": "gelu_tanh",
    "gelupython": "gelu",
    "identity": "linear",
    "clip": "clamp",
}


def name_key(text: str) -> str:
    """The text as a key of `NAMES`."""
    return re.sub(r"[-_\s]", "", text.lower())


def parameter_names(name: str) -> list[str]:
    """What a call of the built-in may give after x, in order."""
    if name == "gelu":
        return ["approximate"]
    if name in GATED:
        return ["y"]
    if name in VARIANTS:
        return list(VARIANTS[name][-1].parameters)
    return []


def variant_for(name: str, given: Collection[str]) -> Variant | None:
    """The formula of a call that gives these parameters, or None if it needs more."""
    if name in GATED:
        variants = [Variant(GATED[name], {"y": None})]
    elif name in BUILT_IN and not given:
        variants = [Variant(BUILT_IN[name], {})]
    else:
        variants = VARIANTS[name]
    for variant in variants:
        required = {key for key, default in variant.parameters.items() if default is None}
        if required <= set(given) <= set(variant.parameters):
            return variant
    return None
