from fpcheck.reference import Arithmetic, DeclaredEngine


class Pairwise:
    """Sums pairwise, and does not declare it."""

    formats = ("e5m2",)
    activations = ("relu",)

    def forward(self, network, x):
        return DeclaredEngine(Arithmetic(order="pairwise")).forward(network, x)
