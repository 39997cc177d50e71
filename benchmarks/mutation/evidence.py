"""What a surviving mutant did to the results of its area, beside the real code on the same cases.

A result is the *same* bit for bit, a *looser* or *tighter* bound, or some *other* result.
"""

import hashlib
import inspect
from collections import Counter
from functools import wraps

import numpy as np

SEEN = []  # (subject, the digest of what was asked, the result), for each call in this test


def _digest(*parts):
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.digest()


def _digest_of_network(network):
    arrays = [(it.indptr, it.indices, it.weights, it.bias) for it in network.layers]
    return _digest(network.activation, *(array for layer in arrays for array in layer))


def _watch(owner, name, note):
    function = getattr(owner, name)

    @wraps(function)
    def watched(*arguments, **keywords):
        result = function(*arguments, **keywords)
        if inspect.isgenerator(result):
            result = list(result)
        SEEN.append(note(result, *arguments))
        return result

    setattr(owner, name, watched)


def _note_network(network, *arguments):
    return "networks", None, _digest_of_network(network)


def _note_certificate(certificate, certifier, x, eps):
    asked = _digest(_digest_of_network(certifier.network), certifier.runs, np.asarray(x), eps)
    upper_bounds = [certificate.deviation, -certificate.radius, -certificate.real_radius]
    upper_bounds += [~certificate.no_overflow, ~certificate.certified, ~certificate.certified_real]
    return "certificates", asked, np.concatenate([np.ravel(it) for it in upper_bounds])


def _note_enclosure(bounds, network, arithmetic, *operands):
    """A required NaN has the ends ∞ and -∞, so it is tighter than any range."""
    asked = _digest(_digest_of_network(network), arithmetic, *operands)
    return "enclosures", asked, np.concatenate([-bounds.low.ravel(), bounds.high.ravel()])


def _note_skipping(blocks, skipper):
    """The looser its bounds, the more rows it leaves to the dense engine."""
    asked = _digest(
        _digest_of_network(skipper.network), skipper.x, skipper.upstream, skipper.tuning
    )
    is_left = np.ones(len(skipper.x))
    for block in blocks:
        is_left[block.rows] = 0
    return "batches", asked, is_left


def watch_results():
    """Call it before the properties are imported, as they bind some of these by name."""
    from fpcheck.reference import Certifier
    from fpcheck.reference.constructions.wiring import Wiring
    from fpcheck.reference.networks import enclosure
    from fpcheck.reference.networks.skipping import Skipper

    _watch(Wiring, "network", _note_network)
    _watch(Certifier, "certify", _note_certificate)
    _watch(enclosure, "enclosure", _note_enclosure)
    _watch(Skipper, "blocks", _note_skipping)


def _compare_bounds(real, mutated):
    """Both are upper bounds. NaN bounds nothing."""
    real, mutated = (np.where(np.isnan(bounds), np.inf, bounds) for bounds in (real, mutated))
    if np.array_equal(real, mutated):
        return "same"
    return "tighter" if (mutated < real).any() else "looser"


def compare(real, mutated):
    """Counts of the results that one test saw with the mutant, as in "networks same"."""
    digests = {result for _, asked, result in real if asked is None}
    bounds = {asked: result for _, asked, result in real if asked is not None}
    counts = Counter()
    for subject, asked, result in mutated:
        if asked is None:
            counts[f"{subject} {'same' if result in digests else 'other'}"] += 1
        elif asked in bounds:
            counts[f"{subject} {_compare_bounds(bounds[asked], result)}"] += 1
    return counts
