"""Operations that have no loop nest of their own, written in JAX and traced for the shape at hand."""

from barejax.graph.expansions import complex_math, fft, lapack, random_bits, top_k
from barejax.graph.expansions.operation import Expansion, Operation, Rule

__all__ = ["Expansion", "Operation", "find_expansion"]

_RULES: dict[str, Rule] = complex_math.RULES | fft.RULES | lapack.RULES | random_bits.RULES | top_k.RULES


def find_expansion(operation: Operation) -> Expansion | None:
    """Return a JAX function that computes `operation`, or None if it needs none or has none."""
    rule = _RULES.get(operation.name)
    return rule(operation) if rule else None
