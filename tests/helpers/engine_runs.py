"""What the tests of conformance share."""

import hashlib
import shutil

import numpy as np
from locations import HELPERS

from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.scope import EngineScope
from fpcheck.conformance.suite import engine_in_format
from fpcheck.reference import DeclaredEngine


def in_format(engine, format_name):
    """The engine with what it declares for that format, as the suite would test it."""
    under_test = Engine(engine, formats=[format_name])
    scope = EngineScope(under_test.facts, [format_name])
    return engine_in_format(under_test, scope, scope.formats[0])


def copy_sample_engines(folder):
    """So that a worker process which starts in that folder finds them."""
    for name in ("sample_engines.py", "sample_kernels.py", "oracles.py"):
        shutil.copy(HELPERS / name, folder)


def digest(*arrays):
    """Of the shape and every bit of each array."""
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(str(array.shape).encode())
        checksum.update(np.ascontiguousarray(array))
    return checksum.hexdigest()


_declared_sums = DeclaredEngine.sums
_remembered_sums = {}


def remember_declared_sums(monkeypatch):
    """Have `DeclaredEngine` work out each layer's sums once, for all the tests that ask for them.

    It goes term by term, and most tests start with the same trials under the same declaration.
    Its subclasses, the models of faults, compute everything afresh.
    """

    def sums(engine, fmt, direction, layer, values):
        if type(engine) is not DeclaredEngine:
            return _declared_sums(engine, fmt, direction, layer, values)
        rules = engine.arithmetic.for_sum(direction, layer.inputs, len(values))
        operands = digest(layer.indptr, layer.indices, layer.weights, layer.bias, values)
        key = repr(rules), fmt, direction, operands
        if key not in _remembered_sums:
            _remembered_sums[key] = _declared_sums(engine, fmt, direction, layer, values)
        return _remembered_sums[key].copy()

    monkeypatch.setattr(DeclaredEngine, "sums", sums)
