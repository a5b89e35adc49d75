"""A TensorFlow Lite model as an ordinary JAX function, bit-exact with TensorFlow Lite Micro for integers."""

from barejax.frontends.tflite.model import Model, load_tflite

__all__ = ["Model", "load_tflite"]
