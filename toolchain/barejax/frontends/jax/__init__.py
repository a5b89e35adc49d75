"""Traces a JAX function to StableHLO."""
