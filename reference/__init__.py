"""The mathematics: formats, activations, networks, their engines and the constructions.

The names in `__all__` are public. The modules behind them are not.
"""

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.activations import (
    THEOREM_ACTIVATIONS,
    RoundedActivation,
    formula_of,
    get_activation,
)
from fpcheck.reference.arithmetic.blocks import SCALE_RULES, BlockFormat
from fpcheck.reference.arithmetic.blocks import get_any_format as get_format
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES
from fpcheck.reference.constructions.builders import (
    build_gradient_network,
    build_network,
    build_shallowest,
    build_value_network,
)
from fpcheck.reference.constructions.composition import compose
from fpcheck.reference.constructions.problems import Problem
from fpcheck.reference.constructions.selection import input_bound, upstream_bound, value_limit
from fpcheck.reference.errors import BadInput, FpcheckError, NotCovered, WrongNetwork
from fpcheck.reference.matmuls.product import matmul
from fpcheck.reference.networks.declared_engine import DeclaredEngine
from fpcheck.reference.networks.engine import (
    Evaluation,
    ReferenceEngine,
    backward,
    evaluate,
    forward,
)
from fpcheck.reference.networks.exact_engine import ExactEngine
from fpcheck.reference.networks.files import load_network, save_network
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.portability.proof import PortableProof, prove_portable
from fpcheck.reference.robustness.certificates import Certificate, Certifier
from fpcheck.reference.robustness.norms import spectral_norm

__all__ = [
    "ROUNDING_MODES",
    "SCALE_RULES",
    "THEOREM_ACTIVATIONS",
    "Arithmetic",
    "BadInput",
    "BlockFormat",
    "Certificate",
    "Certifier",
    "DeclaredEngine",
    "Evaluation",
    "ExactEngine",
    "Format",
    "FpcheckError",
    "Layer",
    "Network",
    "NotCovered",
    "PortableProof",
    "Problem",
    "ReferenceEngine",
    "RoundedActivation",
    "WrongNetwork",
    "backward",
    "build_gradient_network",
    "build_network",
    "build_shallowest",
    "build_value_network",
    "compose",
    "evaluate",
    "formula_of",
    "forward",
    "get_activation",
    "get_format",
    "input_bound",
    "load_network",
    "matmul",
    "prove_portable",
    "save_network",
    "spectral_norm",
    "upstream_bound",
    "value_limit",
]
