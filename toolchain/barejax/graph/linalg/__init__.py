"""The graph as `linalg` on tensors, and back. It goes this way only when someone asks."""

from barejax.graph.linalg.reader import read_linalg
from barejax.graph.linalg.writer import Linalg, write_linalg

__all__ = ["Linalg", "read_linalg", "write_linalg"]
