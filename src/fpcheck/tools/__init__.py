"""The work behind build, run, export, depths, prove, certify, iterate and round."""
