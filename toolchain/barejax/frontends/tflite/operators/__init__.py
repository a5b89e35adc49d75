"""The rule that writes each builtin operator in JAX, by the operator's name."""

from barejax.frontends.tflite.layer import Rule
from barejax.frontends.tflite.operators import (
    activations,
    arithmetic,
    control,
    conversion,
    linear,
    movement,
    normalization,
    pooling,
    recurrent,
    resize,
)

_MODULES = (activations, arithmetic, control, conversion, linear, movement, normalization, pooling, recurrent, resize)
RULES: dict[str, Rule] = {name: rule for module in _MODULES for name, rule in module.RULES.items()}
