"""Set-up for the checkout. What the installed suite needs is in `fpcheck.plugin` and props/."""

from hypothesis import HealthCheck, settings

from fpcheck.support import garbage

garbage.collect_less_often()

# For tests/ alone: the properties in props/ carry their own settings and seeds.
settings.register_profile(
    "fpcheck-tests",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fpcheck-tests")
