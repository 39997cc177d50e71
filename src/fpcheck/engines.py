"""`fpcheck probe` and `fpcheck baseline` as Python calls. The names in `__all__` are public."""

from fpcheck.conformance.baselines.differences import Difference
from fpcheck.conformance.baselines.files import compare_baseline, record_baseline
from fpcheck.conformance.checks import EngineFailed
from fpcheck.conformance.probe.probing import Probe, probe

__all__ = ["Difference", "EngineFailed", "Probe", "compare_baseline", "probe", "record_baseline"]
