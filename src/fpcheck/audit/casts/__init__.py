"""The audit of a cast from one format to another. Start at `stages`."""
