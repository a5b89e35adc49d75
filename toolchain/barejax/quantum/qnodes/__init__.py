"""A QNode as a JAX function that calls a QPU: `tracing` makes a plan of it, and `execution` runs the plan."""
