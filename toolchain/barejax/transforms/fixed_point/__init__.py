"""Fixed point, as a transformation from a float JAX function to an integer one."""

from barejax.transforms.fixed_point.conversion import FixedPoint, convert

__all__ = ["FixedPoint", "convert"]
