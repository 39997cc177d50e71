"""--device without a GPU: on a second CPU device of jax, and on a stand-in for a card in torch."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest

from fpcheck.audit import audit
from fpcheck.cli import main
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import BadInput, get_activation
from fpcheck.targets.isolation import UserCodeFailed, WorkerProcess
from fpcheck.targets.kernels import Kernel
from fpcheck.targets.matmuls import MatmulKernel

A, B = np.array([[1.0, 2.0, 0.5], [3.0, -1.0, 0.0]]), np.array([[1.0], [2.0], [4.0]])


@pytest.fixture
def card(monkeypatch):
    """torch's cuda:1, played by a class of tensors. As on a card, they have no `numpy()`, do not
    mix with the host's, and lose their gaps in a move. `events` has what happened, in order."""
    torch = pytest.importorskip("torch")
    second_card, events = torch.device("cuda:1"), []

    class OnCard(torch.Tensor):
        device = second_card

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            assert function is not torch.Tensor.numpy, "this tensor is on the card"
            assert not any(type(argument) is torch.Tensor for argument in args), "two devices"
            result = super().__torch_function__(function, types, args, kwargs)
            if function is torch.Tensor.cpu:
                events.append("fetch")
                return result.as_subclass(torch.Tensor)
            return result

    host_to = torch.Tensor.to

    def to(tensor, target):
        if target == second_card:
            return tensor.contiguous().as_subclass(OnCard)
        return host_to(tensor, target)

    @contextmanager
    def current(device):
        events.append(f"enter {device}")
        yield

    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.cuda, "device", current)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("wait"))
    OnCard.events = events
    return OnCard


def test_a_matmul_gets_laid_out_tensors_on_the_card_and_is_waited_for(card):
    def matmul(a, b):
        assert isinstance(a, card)
        assert isinstance(b, card)
        assert (a.stride(), b.stride(), b.storage_offset()) == ((1, 2), (5, 1), 3)
        card.events.append("call")
        return a @ b

    matmul.framework = "torch"
    kernel = MatmulKernel(matmul, "bfloat16", "cuda:1")
    card.events.clear()
    reply, (product,) = kernel.run(A, B, "transposed", [(3, 1), (5, 1), 3])
    assert (reply["dtype"], product.tolist()) == ("bfloat16", [[7], [1]])
    assert card.events[:5] == ["enter cuda:1", "call", "enter cuda:1", "wait", "fetch"]
    assert kernel.describe()[0]["device"] == "cuda:1"


def test_an_activation_and_its_gradient_come_back_from_the_card(card):
    def square(x):
        assert isinstance(x, card)
        assert x.stride() == (2,)
        return x * x

    square.framework = "torch"
    kernel, x = Kernel(square, "float16", "cuda:1"), np.array([[1.0, 3.0]])
    _, (result,) = kernel.run_in_layout(x, -np.ones((1, 2)), shape=[2], strides=[2], offset=0)
    assert result.tolist() == [[1, 9], [2, 6]]


def test_the_torch_engine_and_torch_s_own_matmul_run_on_the_card(card):
    import torch

    from fpcheck.targets.frameworks.torch_engine import TorchEngine

    trial = Trial.of(get_activation("relu", "float32"), [(B.T, np.ones(1))], A, np.ones((2, 1)))
    for code in (TorchEngine, torch.matmul):
        engine = Engine(code, device="cuda:1", formats=["float32"])
        card.events.clear()
        assert engine.run(trial, "forward").tolist() == [[8], [2]]
        assert "fetch" in card.events
        assert "It ran on the device cuda:1." in engine.remarks


def test_what_torch_lacks_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(BadInput, match="device 'cuda:99', which torch cannot use here"):
        audit("relu", "float16", implementation=torch.relu, device="cuda:99")
    with pytest.raises(UserCodeFailed, match="torch, which has no dtype for float4_e2m1fn"):
        MatmulKernel(torch.matmul, "float4_e2m1fn")


def test_a_device_for_numpy_code_is_one_line_and_exit_2(capsys):
    assert main(["probe", "numpy:matmul", "--format", "float32", "--device", "cuda"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "numpy:matmul runs in NumPy, which has no devices" in line


def test_a_process_whose_cuda_is_spoilt_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "spoiler.py").write_text(
        "import os, sys, types\n"
        "class Spoiler:\n"
        "    def pid(self):\n"
        "        return {'pid': os.getpid()}, []\n"
        "    def spoil(self):\n"
        "        cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=self.fail)\n"
        "        sys.modules['torch'] = types.SimpleNamespace(cuda=cuda)\n"
        "        self.fail()\n"
        "    def fail(self):\n"
        "        raise RuntimeError('an illegal memory access')\n"
    )
    monkeypatch.chdir(tmp_path)
    worker, pids = WorkerProcess("spoiler:Spoiler", [], seconds=60), []
    for method in ("fail", "spoil"):
        pids.append(worker.call("pid")[0]["pid"])
        with pytest.raises(UserCodeFailed, match="illegal"):
            worker.call(method)
    pids.append(worker.call("pid")[0]["pid"])
    worker.close()
    assert pids[0] == pids[1] != pids[2]


ON_THE_THIRD_DEVICE = """
import json, jax, numpy as np
from fpcheck.audit.reproducers import _preamble
from fpcheck.reference import Layer, Network, get_activation
from fpcheck.targets.frameworks.jax_engine import JaxEngine
from fpcheck.targets.isolation import UserCodeFailed
from fpcheck.targets.kernels import Kernel
from fpcheck.targets.matmuls import MatmulKernel

seen, ones = {}, np.ones((2, 2))

def noting(name, array):
    seen[name] = array.device.id
    return array

def matmul(a, b):
    noting("made inside", jax.numpy.zeros(1))
    return noting("a", a) @ noting("b", b)

matmul.framework = "jax"
assert (MatmulKernel(matmul, "float8_e4m3fn", "cpu:2").run(ones, ones)[1][0] == 2).all()
assert MatmulKernel(jax.jit(lambda a, b: a @ b), "float16").framework == "jax"

relu = Kernel("jax:nn.relu", "float32", "cpu:2")
as_array = np.asarray

def fetch(array, *arguments, **keywords):
    if isinstance(array, jax.Array):
        noting(name, array)
    return as_array(array, *arguments, **keywords)

np.asarray = fetch
name = "activation"
assert relu.run(np.array([-1.0, 3.0]), "jit")[1][0].tolist() == [[0, 3], [0, 1]]
name = "engine"
network = Network(get_activation("relu", "float32"), [Layer.from_dense(ones, [0, 0])])
JaxEngine("cpu:2").forward(network, ones)
name = "program"
exec(_preamble(relu.describe()[0], 0, None) + "run([1.0])", {})
try:
    Kernel("jax:nn.relu", "float32", "cpu:3")
except UserCodeFailed as failure:
    print(json.dumps([seen, str(failure)]))
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs jax")
def test_jax_code_runs_on_the_device_named():
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    command = [sys.executable, "-c", ON_THE_THIRD_DEVICE]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    seen, refusal = json.loads(printed)
    assert seen == dict.fromkeys(["made inside", "a", "b", "activation", "engine", "program"], 2)
    assert refusal.endswith("(the last is cpu:2)")
