"""What the audit finds in torch and jax, for the built-ins in both 16-bit formats, as Markdown."""

from fpcheck.audit import audit
from fpcheck.audit.wording import SYMBOLS

# A built-in, and its kernel in torch and in jax.
KERNELS = {
    "relu": ("relu", "relu"),
    "elu": ("elu", "elu"),
    "gelu": ("gelu", "gelu(approximate=False)"),
    "swish": ("silu", "silu"),
    "sigmoid": ("sigmoid", "sigmoid"),
    "tanh": ("tanh", "tanh"),
    "leaky_relu": ("leaky_relu", "leaky_relu"),
    "relu6": ("relu6", "relu6"),
    "selu": ("selu", "selu"),
    "celu": ("celu", "celu"),
    "softplus": ("softplus", "softplus"),
    "softsign": ("softsign", "soft_sign"),
    "mish": ("mish", "mish"),
    "hardswish": ("hardswish", "hard_swish"),
    "hardsigmoid": ("hardsigmoid", "hard_sigmoid"),
    "gelu_tanh": ("gelu(approximate='tanh')", "gelu"),
}
IMPLEMENTATIONS = {
    name: (f"torch:nn.functional.{torch}", f"jax:nn.{jax}")
    for name, (torch, jax) in KERNELS.items()
} | {"sin": ("torch:sin", "jax:numpy.sin")}


def cell(name, implementation, fmt):
    """The gravest fault, and how many others there are."""
    faults = audit(name, fmt, implementation=implementation, theorems=False).faults
    others = f" (+{len(faults) - 1})" * (len(faults) > 1)
    return (
        "".join(f"{it.kind} {SYMBOLS[it.of]} {it.count:,}{others}" for it in faults[:1]) or "none"
    )


if __name__ == "__main__":
    print(
        "| σ | torch float16 | torch bfloat16 | jax float16 | jax bfloat16 |\n" + "|---" * 5 + "|"
    )
    for name, implementations in IMPLEMENTATIONS.items():
        cells = [cell(name, it, fmt) for it in implementations for fmt in ("float16", "bfloat16")]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
