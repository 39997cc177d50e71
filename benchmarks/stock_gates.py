"""torch's and jax's gated kernels, as models write them. `gated_findings.py` audits them."""

from typing import Any


def torch_swiglu(x: Any, y: Any) -> Any:
    import torch

    return torch.nn.functional.silu(x) * y


def torch_geglu(x: Any, y: Any) -> Any:
    import torch

    return torch.nn.functional.gelu(x) * y


def torch_geglu_tanh(x: Any, y: Any) -> Any:
    import torch

    return torch.nn.functional.gelu(x, approximate="tanh") * y


def torch_reglu(x: Any, y: Any) -> Any:
    import torch

    return torch.nn.functional.relu(x) * y


def torch_glu(x: Any, y: Any) -> Any:
    import torch

    return torch.nn.functional.glu(torch.cat([x, y], dim=-1))


def jax_swiglu(x: Any, y: Any) -> Any:
    import jax

    return jax.nn.silu(x) * y


def jax_geglu(x: Any, y: Any) -> Any:
    import jax

    return jax.nn.gelu(x, approximate=False) * y


def jax_geglu_tanh(x: Any, y: Any) -> Any:
    import jax

    return jax.nn.gelu(x) * y


def jax_reglu(x: Any, y: Any) -> Any:
    import jax

    return jax.nn.relu(x) * y


def jax_glu(x: Any, y: Any) -> Any:
    import jax

    return jax.nn.glu(jax.numpy.concatenate([x, y], axis=-1))
