"""Networks that give their table under any order of summation. docs/portable.md has the design.

From the bottom up, where each module imports only those before it:

- `anchors`: the few values of σ that the networks rely on.
- `limits`: the tables that are covered.
- `chains`: lines of units with one input each, which most gadgets are.
- `detectors`, `paths`, `gates`: the gadgets that find a point, turn h into g, and reach the output.
- `construction`: the whole network.
- `random_tables`: seeded tables that fill the limits.
"""
