"""softmax, log_softmax, rms_norm and layer_norm: their exact results, and what a kernel may give.

Every array here is a float64 matrix, and each of its rows stands alone. docs/rows.md derives the
bounds.
"""
