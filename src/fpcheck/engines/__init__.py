"""`fpcheck probe` and `fpcheck baseline` as Python calls. The names in `__all__` are public."""

from fpcheck.engines.baselines import compare_baseline, record_baseline
from fpcheck.engines.differences import Difference
from fpcheck.engines.experiments import EngineFailed
from fpcheck.engines.probing import Probe, probe

__all__ = ["Difference", "EngineFailed", "Probe", "compare_baseline", "probe", "record_baseline"]
