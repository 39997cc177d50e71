"""Engine plug-ins for real frameworks. Each module needs its own extra."""

from typing import Any


def declaration(formats: tuple[str, ...], **facts: Any) -> dict[str, dict[str, Any]]:
    """What holds of these frameworks on any CPU: at least float32 sums, in no promised order.

    Only ReLU is vouched for. `fpcheck probe` measures the error of the other activations.
    """
    shared = dict.fromkeys(("order", "bias", "fma"), "unspecified") | {
        "activation_ulps": {"relu": 0}
    }
    return {
        name: shared | facts | {"accumulator": "float64" if name == "float64" else "float32"}
        for name in formats
    }
