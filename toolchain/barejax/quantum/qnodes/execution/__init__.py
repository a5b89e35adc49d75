"""Run a plan as plain JAX around calls to the QPU: shots, exact results and parameter shift."""
