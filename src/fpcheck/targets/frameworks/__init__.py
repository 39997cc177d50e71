"""Engine plug-ins for real frameworks. Each module needs its own extra."""

from typing import Any


def declaration(formats: tuple[str, ...], **fields: Any) -> dict[str, dict[str, Any]]:
    """What holds of these frameworks on any CPU: at least float32 sums, in no promised order.

    It is given by format, with any further `fields`. Only ReLU is vouched for. `fpcheck probe`
    measures the error of the other activations.
    """
    return {
        name: {
            "order": "unspecified",
            "bias": "unspecified",
            "fma": "unspecified",
            "activation_ulps": {"relu": 0},
            **fields,
            "accumulator": "float64" if name == "float64" else "float32",
        }
        for name in formats
    }
