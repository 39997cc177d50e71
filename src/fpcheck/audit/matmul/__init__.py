"""`fpcheck audit matmul`. To read the code, start at `stages.audit_matmul`."""
