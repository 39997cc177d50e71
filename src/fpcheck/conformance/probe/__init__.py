"""`fpcheck probe`: reading an engine's arithmetic off its results."""
