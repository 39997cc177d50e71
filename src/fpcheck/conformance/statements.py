"""What each statement about an engine claims, by its id."""

from fpcheck.conformance import portability, running

_TRIED_ON = {
    "random": "small and deep random networks",
    "drawn": "the networks that Hypothesis draws",
    "ties": "sums and products halfway between two values",
    "cancellation": "opposite products among others",
    "subnormals": "the smallest values and signed zeros",
    "overflow": "the largest values, infinities and NaN",
    "activations": "the kinks and tails of each activation",
    "widths": "layers of many widths",
    "batches": "batches of many sizes",
    "theorems": "the networks of Theorem 3.1",
    "portable": "portable networks, which have one right result in any order of summation",
    "sharp": "operands made for its declaration, with few right results in any order",
    "operands": "operands that no network has: in other layouts, in reused arrays, or not finite",
    "tiles": "shapes around the tiles of real kernels",
    "long": "very long sums, layers and batches",
    "layers": "the layers of real models",
    "shapes": "freely drawn large shapes",
    "saved": "the cases on which earlier runs failed",
}
_KEPT = {
    "theorem-3.1": "the networks of Theorem 3.1 keep their values and gradients",
    "lemma-3.4": "the networks of Lemma 3.4 keep their values, and their gradients of 0",
    "lemma-3.5": "the networks of Lemma 3.5 keep their gradients, and their values of 0",
    "necessity": "gradients change sign with the upstream gradient",
}

OF_CONFORMANCE = {
    running.PREFIX + name: f"The engine computes what it declares, on {trials}."
    for name, trials in _TRIED_ON.items()
}
OF_PORTABILITY = {
    portability.PREFIX + name: f"On this engine, {kept}. If they do not, that is no failure."
    for name, kept in _KEPT.items()
}
CLAIMS = OF_CONFORMANCE | OF_PORTABILITY
