"""The networks and inputs that an engine is tried on."""
