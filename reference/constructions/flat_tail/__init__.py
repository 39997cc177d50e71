"""The construction for activations with a flat tail.

docs/construction.md explains it, and docs/glossary.md defines its terms. `construction.FlatTail`
is its face, and `builders` assembles a network from the gadgets in the other modules.

σ is the rounded activation, ⊕ and ⊗ are the rounded sum and product, ω is the smallest positive
value of the format and Ω the largest, and M is its number of mantissa bits. X is the set of inputs
within the input bound, and z is a point of the table, with the targets f, h and g.
"""
