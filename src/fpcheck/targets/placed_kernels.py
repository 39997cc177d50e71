"""What every kind of kernel is in its worker: a loaded function, its dtype and its device."""

from collections.abc import Callable
from typing import Any

from fpcheck.targets.devices import open_device
from fpcheck.targets.fingerprints import fingerprint
from fpcheck.targets.functions import load_function
from fpcheck.targets.isolation import Message
from fpcheck.targets.loading import import_module
from fpcheck.targets.recognition import Shapes

_SHAPES_BETWEEN_CLEARING = 200


class PlacedKernel:
    """`implementation` is a kernel's name or a callable. `dtype` is of NumPy or ml_dtypes.

    The keywords are those of `load_function`.
    """

    def __init__(
        self,
        implementation: str | Callable[..., Any],
        dtype: str,
        device: str | None = None,
        *,
        trial_shapes: Shapes = (),
        recognises_jax: bool = True,
    ) -> None:
        self.function = load_function(
            implementation, dtype, device, trial_shapes=trial_shapes, recognises_jax=recognises_jax
        )
        self.framework = self.function.framework
        self._implementation = implementation
        self._dtype = dtype
        self._device = open_device(self.framework, device)
        self._compiled_shapes: set[object] = set()

    def describe(self) -> Message:
        return dict(self.function.facts), []

    def fingerprint(self) -> Message:
        return {"checksum": fingerprint(self._implementation)}, []

    def _limit_compiled_code(self, shapes: object) -> None:
        """jax keeps the code that it compiles for every shape, and most calls have new ones."""
        if self.framework == "jax":
            self._compiled_shapes.add(shapes)
            if len(self._compiled_shapes) > _SHAPES_BETWEEN_CLEARING:
                import_module("jax").clear_caches()
                self._compiled_shapes.clear()
