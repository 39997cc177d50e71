import numpy as np


def relu(x):
    """It leaks below -2, and is 3 ulps too large at every thousandth positive input."""
    bits = x.view(np.int32)
    positive = np.where(bits % 1000 == 0, bits + 3, bits).view(np.float32)
    return np.select([x > 0, x < -2], [positive, x / 64], np.float32(0))
