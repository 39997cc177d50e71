"""Where a kernel's arrays live: making them in a framework and on a device, and fetching them.

Values are converted on the host in both directions, since a device may have no float64.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fpcheck.targets.isolation import UserCodeFailed
from fpcheck.targets.loading import describe, import_module
from fpcheck.targets.memory_layouts import Layout, numpy_copy, torch_copy

Floats = NDArray[np.float64]

_TORCH_CARDS = ("cuda", "xpu")  # the kinds of device of which one is the current one
NEEDS_A_FRAMEWORK = "runs in NumPy, which has no devices; a device is for torch and jax code"


class Device(Protocol):
    """`name` is as the user gave it. None leaves the choice to the framework."""

    name: str | None

    def put(self, values: Floats, dtype: str, layout: Layout | None = None) -> Any:
        """A fresh array on the device. jax has no layouts, and passes over `layout`."""

    def move(self, array: Any) -> Any:
        """An array of the framework, on the device and with the same bits."""

    def as_default(self) -> AbstractContextManager[object]:
        """While it lasts, the framework starts its work on this device."""

    def wait_for(self, answer: Any) -> None:
        """Return when the device has finished."""


def open_device(framework: str, name: str | None) -> Device:
    """Raises `UserCodeFailed` if the framework has no such device."""
    if framework == "torch":
        return TorchDevice(name)
    if framework == "jax":
        return JaxDevice(name)
    if name is not None:
        raise UserCodeFailed("unavailable", NEEDS_A_FRAMEWORK)
    return Host()


class Host:
    name: str | None = None

    def put(self, values: Floats, dtype: str, layout: Layout | None = None) -> Any:
        array = values.astype(dtype_named(dtype), order="C")
        return array if layout is None else numpy_copy(array, layout)

    def move(self, array: Any) -> Any:
        return array

    def as_default(self) -> AbstractContextManager[object]:
        return nullcontext()

    def wait_for(self, answer: Any) -> None:
        """NumPy has finished when it returns."""


class TorchDevice:
    def __init__(self, name: str | None) -> None:
        self._torch = import_module("torch")
        self.name = name
        try:
            self._device = self._torch.device("cpu" if name is None else name)
            self._torch.ones(1).to(self._device).cpu()
        except Exception as error:  # its type depends on the device and on the build of torch
            raise _absent("torch", name, describe(error)) from None
        self._backend = getattr(self._torch, self._device.type)

    def put(self, values: Floats, dtype: str, layout: Layout | None = None) -> Any:
        if not hasattr(self._torch, dtype):
            raise UserCodeFailed("unavailable", f"runs in torch, which has no dtype for {dtype}")
        on_host = self._torch.from_numpy(values.copy()).to(getattr(self._torch, dtype))
        tensor = on_host.to(self._device)
        # The layout comes last, since a move would close its gaps.
        return tensor if layout is None else torch_copy(tensor, layout)

    def move(self, array: Any) -> Any:
        return array.to(self._device)

    def as_default(self) -> AbstractContextManager[object]:
        """Triton launches on the current card, wherever its arguments are."""
        if self._device.type in _TORCH_CARDS:
            current: AbstractContextManager[object] = self._backend.device(self._device)
            return current
        return nullcontext()

    def wait_for(self, answer: Any) -> None:
        """This waits for every stream, where a copy to the host would wait for one."""
        with self.as_default():
            self._backend.synchronize()


class JaxDevice:
    """A name is a platform, such as `gpu`, and perhaps the number of a device, as in `gpu:1`."""

    def __init__(self, name: str | None) -> None:
        self._jax = import_module("jax")
        self.name = name
        self._device = None if name is None else self._find(name)

    def _find(self, name: str) -> Any:
        platform, colon, number = name.partition(":")
        if not platform or (colon and not number.isdecimal()):
            raise _absent("jax", name, "write a platform and perhaps a number, as in gpu:1")
        try:
            devices = self._jax.devices(platform)
        except RuntimeError as error:
            raise _absent("jax", name, describe(error)) from None
        index = int(number or 0)
        if index >= len(devices):
            raise _absent("jax", name, f"the last is {platform}:{len(devices) - 1}")
        return devices[index]

    def put(self, values: Floats, dtype: str, layout: Layout | None = None) -> Any:
        if dtype == "float64":  # or else jax would make it float32
            self._jax.config.update("jax_enable_x64", True)
        return self.move(values.astype(dtype_named(dtype)))

    def move(self, array: Any) -> Any:
        return self._jax.device_put(array, self._device)

    def as_default(self) -> AbstractContextManager[object]:
        if self._device is None:
            return nullcontext()
        current: AbstractContextManager[object] = self._jax.default_device(self._device)
        return current

    def wait_for(self, answer: Any) -> None:
        self._jax.block_until_ready(answer)


def lines_that_choose(framework: str, name: str | None) -> list[str]:
    """For a stand-alone program: lines that define `device` and make it the default one.

    jax then makes its arrays there. A tensor still needs `.to(device)`.
    """
    if name is None:
        return []
    platform, _, number = name.partition(":")
    if framework == "jax":
        return [
            f"device = jax.devices({platform!r})[{int(number or 0)}]",
            'jax.config.update("jax_default_device", device)',
        ]
    lines = [f"device = torch.device({name!r})"]
    if platform in _TORCH_CARDS and number:
        lines.append(f"torch.{platform}.set_device(device)")
    return lines


def _absent(framework: str, name: str | None, reason: str) -> UserCodeFailed:
    message = f"is to run on the device {name!r:.40}, which {framework} cannot use here ({reason})"
    return UserCodeFailed("unavailable", message)


def dtype_named(name: str) -> np.dtype[Any]:
    """ml_dtypes takes a second to import, so NumPy's own types go without it."""
    module = np if hasattr(np, name) else import_module("ml_dtypes")
    scalar_type: type[np.generic] = getattr(module, name)
    return np.dtype(scalar_type)


def fetch_tensor(tensor: Any) -> Floats:
    """A torch tensor's values, from any device."""
    values: Floats = tensor.detach().cpu().double().numpy()
    return values
