"""What repeating one map on floats leads to."""
