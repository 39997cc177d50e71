"""Two NumPy kernels of softplus, for the tutorial. Each gets and gives arrays of the format."""

import numpy as np


def naive(x):
    return np.log1p(np.exp(x))


def careful(x):
    return np.logaddexp(0, x.astype(np.float64)).astype(x.dtype)
