"""The share of real-arithmetic certificates kept, beside Murray's published bound.

    python examples/robust_digits.py FOLDER --mnist
    python benchmarks/certificate.py FOLDER

The published bound is evaluated in plain float64 with norms from the SVD, which favours it.
"""

import sys
import time
from pathlib import Path

import numpy as np

from fpcheck.reference import Layer, Network, forward, spectral_norm
from fpcheck.robustness import certify, load_model

EPS = 0.3


def published(network: Network, x: np.ndarray) -> np.ndarray:
    """Whether each input is certified, with every sum in the network's format."""
    fmt, norm = network.format, np.linalg.norm
    roundoff, underflow = 2.0 ** -(fmt.mantissa_bits + 1), fmt.smallest / 2
    # These two have a row for the centre and a row for the ball.
    length = norm(x, axis=1) + np.array([[0], [EPS]])  # of a layer's real inputs
    drift = np.zeros_like(length)  # from those to a run's
    lipschitz, cannot_overflow = 1.0, True
    for layer in network.layers:
        weights, bias, terms = layer.dense(), layer.bias, layer.inputs
        relative_error = np.expm1((terms + 1) * np.log1p(roundoff))
        underflows = terms * underflow * (1 + roundoff) ** (terms + 1)
        largest_sum = norm(weights, axis=1).max() * (length + drift)[1] * (1 + roundoff) ** terms
        cannot_overflow &= largest_sum + underflows + np.abs(bias).max() < fmt.largest
        if layer is network.layers[-1]:
            break
        gain, error_gain = norm(weights, 2), relative_error * norm(np.abs(weights), 2)
        new_error = error_gain * length + roundoff * norm(bias) + underflows * len(bias) ** 0.5
        drift = (gain + error_gain) * drift + new_error
        length = gain * length + norm(bias)
        lipschitz *= gain

    logits = forward(network, x)
    top = logits.argmax(axis=1)
    # For each input and each rival class, from the two rows of the last layer.
    row_distance = norm(weights[:, None] - weights, axis=2)[top]
    error_gain = relative_error * norm(np.abs(weights[:, None]) + np.abs(weights), axis=2)[top]
    errors = (row_distance + error_gain) * drift[..., None] + error_gain * length[..., None]
    errors += roundoff * (np.abs(bias[top, None]) + np.abs(bias)) + 2 * underflows
    margins = logits.max(axis=1)[:, None] - logits
    is_ahead = margins > EPS * lipschitz * row_distance + errors.sum(axis=0)
    return cannot_overflow & (is_ahead.sum(axis=1) == network.outputs - 1)


def centred(network: Network) -> Network:
    """With the mean logit taken from each logit, which leaves the real margins as they are."""
    *hidden, last = network.layers
    weights = network.format.round(last.dense() - last.dense().mean(axis=0))
    bias = network.format.round(last.bias - last.bias.mean())
    return Network(network.activation, [*hidden, Layer.from_dense(weights, bias)])


def on_tensor_cores(model: Path, inputs: Path) -> None:
    for fmt, accumulator in (
        ("float32", None),
        ("float16", "float32"),
        ("bfloat16", None),
        ("float16", None),
    ):
        options = {"eps": EPS, "format": fmt, "accumulator": accumulator}
        started = time.perf_counter()
        named = certify(model, inputs, arithmetic="h100", **options).certificate
        seconds = time.perf_counter() - started
        real = named.certified_real.sum()
        print(
            f"{fmt} on h100, sums in {accumulator or 'any of its accumulators'}: we keep "
            f"{named.certified.sum() / real:.2%} in {seconds:.1f} s"
        )


def main(folder: Path) -> None:
    model, inputs = folder / "digits.onnx", folder / "digits.npy"
    network = load_model(model).network
    for fmt, accumulator in (
        ("float64", None),
        ("float32", None),
        ("float16", "float32"),
        ("bfloat16", "float32"),
        ("float16", None),
    ):
        started = time.perf_counter()
        found = certify(model, inputs, eps=EPS, format=fmt, accumulator=accumulator)
        seconds = time.perf_counter() - started
        cast = network.cast(found.runs.format)
        real, ours = found.certificate.certified_real.sum(), found.certificate.certified.sum()
        theirs = published(cast, cast.format.round(np.load(inputs))).sum()
        other = certify(centred(network), inputs, eps=EPS, format=fmt, accumulator=accumulator)
        share = other.certificate.certified.sum() / other.certificate.certified_real.sum()
        print(
            f"{fmt}, sums in {accumulator or fmt}: of {real:,} real certificates we keep "
            f"{ours / real:.2%} in {seconds:.1f} s ({share:.2%} with centred logits), "
            f"and the published bound {theirs / real:.2%}"
        )
    on_tensor_cores(model, inputs)
    matrices = [layer.dense() for layer in network.layers]
    matrices += [np.abs(matrix) for matrix in matrices]
    excess = max(spectral_norm(matrix) / np.linalg.norm(matrix, 2) - 1 for matrix in matrices)
    print(f"norm bounds exceed the SVD's by at most {excess:.1e} of it")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
