"""Experiments on raw products a @ b: operands, the output, split sums and fused blocks."""
