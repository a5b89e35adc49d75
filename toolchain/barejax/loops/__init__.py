"""From the tensor graph to loops over buffers."""
