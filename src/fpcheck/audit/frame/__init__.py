"""What audits share: severity, the options that say what fails, records, baselines and output.

An audit of a new operation checks its options with `policy.checked_policy`, counts differences in
a `tally.Tally`, and hands what it found to `conclusion.conclude`.
"""
