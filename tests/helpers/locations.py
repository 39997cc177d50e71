"""The folders that tests read from."""

from pathlib import Path

HELPERS = Path(__file__).parent
DATA = HELPERS.parent / "data"
CHECKOUT = HELPERS.parents[1]
EXAMPLES = CHECKOUT / "examples"
