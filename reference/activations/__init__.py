"""Activations: one real formula each, differentiated by the program and rounded once.

σ is the activation and σ′ its derivative, also called its slope. An *entry* is one rounded σ(x) or
σ′(x), and an *enclosure* is a range that is sure to hold a real number.

- From text to a tree: `definitions`, `formulas` with `built_ins` and `operations`, `identities`,
  `tracing` and `expressions`.
- Many entries at once: `intervals` with `elementary`, and `taylor`. `many_points` adds ties, by
  `split_arrays`, `split_functions` and `tabulated`, and terms that cancel, by `normal_forms`.
- One hard entry: `pointwise` with `enclosures`; at a corner `edges` with `series`; at ±∞ `limits`
  and `infinite_inputs`.
- The result: `rounded`, cached on disk by `tables`. `features` finds its kinks and poles.
- For the engine, the theorems' six compiled: `closed_forms` with `closed_form_loops`.
- Bounds over wide ranges, for the engine that skips: `cells` with `spans`.
- With two inputs, or any rounding mode: `functions`. `allowances` says which results pass.
"""

from fpcheck.reference.activations.definitions import THEOREM_ACTIVATIONS
from fpcheck.reference.activations.rounded import RoundedActivation, get_activation
from fpcheck.reference.activations.tracing import formula_of

__all__ = ["THEOREM_ACTIVATIONS", "RoundedActivation", "formula_of", "get_activation"]
