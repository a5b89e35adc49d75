"""Streaming decoders for a memory experiment. Each is a JAX function with tables, built from a Stim circuit."""
