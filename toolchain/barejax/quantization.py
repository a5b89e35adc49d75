"""Integer arithmetic for quantised layers, as plain JAX that needs no 64-bit type."""

from barejax.transforms.int8.fixed_point import quantize_multiplier, requantize

__all__ = ["quantize_multiplier", "requantize"]
