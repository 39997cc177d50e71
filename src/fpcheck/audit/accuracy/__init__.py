"""Is the kernel close to the correctly rounded function? Start at `measuring`."""
