"""A C kernel as an engine, through ctypes. From this folder:

    pytest -n auto --pyargs fpcheck.props --fpcheck-engine c_engine:Dense

With CFLAGS="-march=native -ffp-contract=fast" the compiler fuses the products, and the run says so.
"""

import ctypes
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np


class Dense:
    formats = ["float32"]
    arithmetic = {"order": "lanes(4, tree)"}  # as `fpcheck probe` prints it

    def __init__(self):
        flags = shlex.split(os.environ.get("CFLAGS", "-ffp-contract=off"))
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("dense.c"), f"{folder}/dense.so"
            subprocess.run(
                ["cc", "-O2", "-shared", "-fPIC", *flags, source, "-o", library], check=True
            )
            self.kernel = ctypes.CDLL(library).dense
        array = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
        self.kernel.argtypes = [ctypes.c_long] * 3 + [array] * 4
        self.kernel.restype = None

    def dense(self, weights, bias, values):
        out = np.empty((len(values), len(weights)), np.float32)
        arrays = [np.ascontiguousarray(array, np.float32) for array in (weights, bias, values)]
        self.kernel(len(values), weights.shape[1], len(weights), *arrays, out)
        return out

    def pre_activations(self, network, x):
        pre = []
        for layer in network.layers:
            values = network.activation.value(pre[-1]) if pre else x
            pre.append(self.dense(layer.dense(), layer.bias, values))
        return pre

    def forward(self, network, x):
        return self.pre_activations(network, x)[-1]

    def backward(self, network, x, upstream):
        hidden = self.pre_activations(network, x)[:-1]
        for layer in reversed(network.layers):
            upstream = self.dense(layer.dense().T, np.zeros(layer.inputs), upstream)
            if hidden:
                upstream *= network.activation.derivative(hidden.pop()).astype(np.float32)
        return upstream
