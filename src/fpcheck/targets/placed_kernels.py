"""What every kind of kernel is in its worker: a loaded function, its dtype and its device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fpcheck.targets.devices import open_device
from fpcheck.targets.functions import load_function
from fpcheck.targets.isolation import Message
from fpcheck.targets.loading import import_module

_SHAPES_BETWEEN_CLEARING = 200


class PlacedKernel:
    """`implementation` is a kernel's name or a callable. `dtype` is of NumPy or ml_dtypes."""

    def __init__(
        self,
        implementation: str | Callable[..., Any],
        dtype: str,
        device: str | None = None,
        *,
        recognises_jax: bool = True,
    ) -> None:
        self.function = load_function(implementation, dtype, recognises_jax=recognises_jax)
        self.name = self.function.name
        self._dtype = dtype
        self._device = open_device(self.name.framework, device)
        self._device.put(np.ones(1), dtype)  # which refuses a dtype that the framework lacks
        self._compiled_shapes: set[object] = set()

    def describe(self) -> Message:
        return dict(self.function.facts(self._dtype, self._device.name)), []

    def _limit_compiled_code(self, shapes: object) -> None:
        """jax keeps the code that it compiles for every shape, and most calls have new ones."""
        if self.name.framework == "jax":
            self._compiled_shapes.add(shapes)
            if len(self._compiled_shapes) > _SHAPES_BETWEEN_CLEARING:
                import_module("jax").clear_caches()
                self._compiled_shapes.clear()
