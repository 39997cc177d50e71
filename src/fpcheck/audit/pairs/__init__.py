"""The audit of a function of two inputs, such as a gated activation. Start at `stages`."""
