"""How each StableHLO operation enters the graph. Importing a module here registers its rules."""

from barejax.graph.rules import calls, control, elementwise, indexing, movement, products, reductions
from barejax.graph.rules.table import RULES, Op, Parts

__all__ = ["RULES", "Op", "Parts", "calls", "control", "elementwise", "indexing", "movement", "products", "reductions"]
