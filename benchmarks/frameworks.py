"""What the audit finds in torch and jax, for the built-ins in both 16-bit formats, as Markdown."""

from fpcheck.audit import audit
from fpcheck.audit.output.wording import SYMBOLS

FORMATS = ("float16", "bfloat16")
# A built-in, and its kernel in torch and in jax.
KERNELS = {
    "relu": ("torch:nn.functional.relu", "jax:nn.relu"),
    "elu": ("torch:nn.functional.elu", "jax:nn.elu"),
    "gelu": ("torch:nn.functional.gelu", "jax:nn.gelu(approximate=False)"),
    "swish": ("torch:nn.functional.silu", "jax:nn.silu"),
    "sigmoid": ("torch:nn.functional.sigmoid", "jax:nn.sigmoid"),
    "tanh": ("torch:nn.functional.tanh", "jax:nn.tanh"),
    "leaky_relu": ("torch:nn.functional.leaky_relu", "jax:nn.leaky_relu"),
    "relu6": ("torch:nn.functional.relu6", "jax:nn.relu6"),
    "selu": ("torch:nn.functional.selu", "jax:nn.selu"),
    "celu": ("torch:nn.functional.celu", "jax:nn.celu"),
    "softplus": ("torch:nn.functional.softplus", "jax:nn.softplus"),
    "softsign": ("torch:nn.functional.softsign", "jax:nn.soft_sign"),
    "mish": ("torch:nn.functional.mish", "jax:nn.mish"),
    "hardswish": ("torch:nn.functional.hardswish", "jax:nn.hard_swish"),
    "hardsigmoid": ("torch:nn.functional.hardsigmoid", "jax:nn.hard_sigmoid"),
    "gelu_tanh": ("torch:nn.functional.gelu(approximate='tanh')", "jax:nn.gelu"),
    "sin": ("torch:sin", "jax:numpy.sin"),
}


def cell(activation, kernel, fmt):
    """The gravest fault, and how many others there are."""
    faults = audit(activation, fmt, implementation=kernel, theorems=False).faults
    if not faults:
        return "none"
    gravest, *others = faults
    text = f"{gravest.kind} {SYMBOLS[gravest.of]} {gravest.count:,}"
    return f"{text} (+{len(others)})" if others else text


if __name__ == "__main__":
    print("| σ | torch float16 | torch bfloat16 | jax float16 | jax bfloat16 |")
    print("|---|---|---|---|---|")
    for activation, kernels in KERNELS.items():
        cells = [cell(activation, kernel, fmt) for kernel in kernels for fmt in FORMATS]
        print(f"| {activation} | {' | '.join(cells)} |", flush=True)
