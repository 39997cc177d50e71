"""The audit's own calls as program text, for a fault that copies of one input do not show.

Such a fault needs the length of the array, a place in it, or the other elements.
"""

import base64
import textwrap
import zlib

import numpy as np

from fpcheck.reference.arrays import Floats, same_bits

_LINE_WIDTH = 100

DEFINE_UNPACK = """
def unpack(text):
    import base64, zlib

    steps = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
    return np.cumsum(steps).view(np.float64)

"""


def packed(values: Floats) -> str:
    """An expression for the values. The steps between ascending bit patterns compress well."""
    patterns = np.ascontiguousarray(values).view(np.int64)
    steps = np.diff(patterns, prepend=0).astype("<i8")
    text = base64.b64encode(zlib.compress(steps.tobytes())).decode()
    lines = "\n".join(textwrap.wrap(text, _LINE_WIDTH))
    return f'unpack("""\n{lines}\n""")'


def place_of(x: float, inputs: Floats) -> int:
    return int(same_bits(inputs, x).argmax())
