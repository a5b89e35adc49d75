"""The rule that writes each operator in JAX, by the operator's name."""

from barejax.frontends.tflite.layer import Rule
from barejax.frontends.tflite.operators import (
    activations,
    arithmetic,
    control,
    conversion,
    detection,
    linear,
    movement,
    normalization,
    pooling,
    recurrent,
    resize,
    unsigned,
)

_MODULES = (
    activations,
    arithmetic,
    control,
    conversion,
    detection,
    linear,
    movement,
    normalization,
    pooling,
    recurrent,
    resize,
)
_RULES = {name: rule for module in _MODULES for name, rule in module.RULES.items()}
RULES: dict[str, Rule] = unsigned.with_unsigned_forms(_RULES)
