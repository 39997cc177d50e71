"""What every check shares: `@for_all`, verdicts, results, saved cases and the exit status."""
