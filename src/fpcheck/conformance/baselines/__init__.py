"""`fpcheck baseline`: recording an engine's results, and comparing them later."""
