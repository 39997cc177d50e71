"""Reports of the suite's runs, and `fpcheck report`. The names in `__all__` are public."""

from fpcheck.reports.merging import report
from fpcheck.reports.records import Report

__all__ = ["Report", "report"]
