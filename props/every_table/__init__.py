"""The proof of Theorem 3.1 for every table. docs/every-table.md has the argument.

From the bottom: `symbols` runs the builder on numbers that are left open, and `recording` takes
down what one gadget emits. `batches` runs those fragments, and `contracts` says what they must do.
`outlines` and `assemblies` show that a network is made of them. `witnesses` turns a broken claim
into a table, and `proof` runs it all. float16 has too many inputs to try, and takes
`intervals` and `relu_contracts`.
"""
