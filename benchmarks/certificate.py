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
    u, tiny = 2.0 ** -(fmt.mantissa_bits + 1), fmt.smallest / 2
    reach = norm(x, axis=1) + np.array([[0], [EPS]])  # for the centre, and for the ball
    drift, lipschitz, is_safe = 0 * reach, 1.0, True
    for layer in network.layers:
        weights, bias, n = layer.dense(), layer.bias, layer.inputs
        kappa, lost = np.expm1((n + 1) * np.log1p(u)), n * tiny * (1 + u) ** (n + 1)
        longest = norm(weights, axis=1).max() * (reach + drift)[1]
        is_safe &= longest * (1 + u) ** n + lost + np.abs(bias).max() < fmt.largest
        if layer is not network.layers[-1]:
            s, t = norm(weights, 2), norm(np.abs(weights), 2)
            fresh = kappa * t * reach + u * norm(bias) + lost * len(bias) ** 0.5
            drift, reach, lipschitz = (
                (s + kappa * t) * drift + fresh,
                s * reach + norm(bias),
                lipschitz * s,
            )
    logits = forward(network, x)
    top = logits.argmax(axis=1)
    apart = norm(weights[:, None] - weights, axis=2)[top]
    together = kappa * norm(np.abs(weights[:, None]) + np.abs(weights), axis=2)[top]
    errors = (apart + together) * drift[..., None] + together * reach[..., None]
    errors += u * (np.abs(bias[top, None]) + np.abs(bias)) + 2 * lost
    ahead = logits.max(axis=1)[:, None] - logits > EPS * lipschitz * apart + errors.sum(axis=0)
    return is_safe & (ahead.sum(axis=1) == network.outputs - 1)


def centred(network: Network) -> Network:
    """With the mean logit taken from each logit, which leaves the real margins as they are."""
    *hidden, last = network.layers
    parts = (network.format.round(it - it.mean(axis=0)) for it in (last.dense(), last.bias))
    return Network(network.activation, [*hidden, Layer.from_dense(*parts)])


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
        seconds, cast = time.perf_counter() - started, network.cast(found.runs.format)
        real, ours = found.certificate.certified_real.sum(), found.certificate.certified.sum()
        theirs = published(cast, cast.format.round(np.load(inputs))).sum()
        other = certify(centred(network), inputs, eps=EPS, format=fmt, accumulator=accumulator)
        share = other.certificate.certified.sum() / other.certificate.certified_real.sum()
        print(
            f"{fmt}, sums in {accumulator or fmt}: of {real:,} real certificates we keep "
            f"{ours / real:.2%} in {seconds:.1f} s ({share:.2%} with centred logits), "
            f"and the published bound {theirs / real:.2%}"
        )
    matrices = [part for it in network.layers for part in (it.dense(), np.abs(it.dense()))]
    excess = max(spectral_norm(it) / np.linalg.norm(it, 2) - 1 for it in matrices)
    print(f"norm bounds exceed the SVD's by at most {excess:.1e} of it")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
