"""Operators that move elements and compute nothing."""

from barejax.capture.tflite.layer import Rule

RULES: dict[str, Rule] = {"RESHAPE": lambda layer: layer.value(0).reshape(layer.output.shape)}
