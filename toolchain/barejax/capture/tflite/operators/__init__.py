"""The rule that writes each builtin operator in JAX, by the operator's name."""

from barejax.capture.tflite.layer import Rule
from barejax.capture.tflite.operators import arithmetic, linear, movement, pooling, softmax

RULES: dict[str, Rule] = {
    name: rule for module in (arithmetic, linear, movement, pooling, softmax) for name, rule in module.RULES.items()
}
