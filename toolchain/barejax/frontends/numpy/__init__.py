"""Python's numbers, NumPy and SciPy on run-time values: stand-ins that keep their meaning while JAX traces."""
