"""What must be fixed, besides the seed, for Hypothesis to draw the same cases.

It also draws the numbers that it finds in the source of imported modules outside site-packages, and
has no setting against that. In a checkout those include ours.
"""

import importlib
import pkgutil
from functools import cache

import fpcheck

_LEFT_OUT = (
    "fpcheck.__main__",
    "fpcheck.targets.frameworks.",
    "fpcheck.targets.models.onnx_",
    "fpcheck.props.test_",
    "fpcheck.props.conftest",
)


@cache
def import_own_modules() -> None:
    """All at once, so that the draws do not depend on the tests collected, or on those run before.

    The frameworks' modules are left out, since the suite imports them only in a worker process.
    """
    for module in pkgutil.walk_packages(fpcheck.__path__, "fpcheck."):
        if not module.name.startswith(_LEFT_OUT):
            importlib.import_module(module.name)
