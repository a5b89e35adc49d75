"""Transformations from one JAX function to another."""
