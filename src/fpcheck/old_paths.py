"""Old import paths. This is the only place that keeps them, and nothing in fpcheck uses them.

The programs that the first release printed for a failing case import its claim from one of these
modules. Each claim is a `@for_all` function of the same arguments.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# By old module: each module that took over some of its claims, and their old names.
_MOVED = {
    "fpcheck.props.conditions": {"test_conditions": "separation gain delivery"},
    "fpcheck.props.gadgets": {
        "test_gadgets": "flat_tail twin nor threshold detector transfer selector carrier"
    },
    "fpcheck.props.iterates": {"test_iterates": "deep_iterate_laws contraction shortcut_is_right"},
    "fpcheck.props.lemmas.sampling": {"test_lemmas": "lemma_holds"},
    "fpcheck.props.robustness": {
        "test_robustness": "deviation_bound no_overflow certified_ball cancelling_bias norm_bound"
    },
    "fpcheck.props.theorems": {
        "test_theorems": "theorem_3_1 least_depth theorem_3_2 lemma_3_4 lemma_3_5 composition",
        "test_networks": "necessity distinguishability engines_agree skipping_agrees",
    },
}

# Every other claim has its old name after "test_".
_RENAMED = {
    "deep_iterate_laws": "test_deep_iterate",
    "shortcut_is_right": "test_polynomial_shortcut",
    "lemma_holds": "test_sampling",
    "skipping_agrees": "test_skipping",
}


class _OldModules:
    """The finder and the loader that `import` turns to when there is no such file."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _MOVED:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to import

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for new_module, old_names in _MOVED[module.__name__].items():
            claims = importlib.import_module(f"fpcheck.props.{new_module}")
            for name in old_names.split():
                setattr(module, name, getattr(claims, _RENAMED.get(name, f"test_{name}")))


def install() -> None:
    sys.meta_path.append(_OldModules())
