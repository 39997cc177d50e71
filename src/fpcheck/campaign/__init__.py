"""A run of the suite as a whole: its report, and the overnight run."""
