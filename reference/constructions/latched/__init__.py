"""The construction for activations with no flat tail, in which rounding does the switching.

docs/latched.md explains it. `construction.Latched` is its face. `plans` reads off σ what the
gadgets in the other modules need, and `builders` assembles a network from them.

σ is the rounded activation, ⊕ and ⊗ are the rounded sum and product, ω is the smallest positive
value of the format and Ω the largest, and M is its number of mantissa bits. X is the set of inputs
within the input bound, and z is a point of the table, with the targets f, h and g.
"""
