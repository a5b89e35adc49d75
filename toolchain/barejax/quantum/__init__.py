"""What runs quantum programs: the drivers of a QPU, and the loop of error correction."""

import lazy_loader

# The names in __init__.pyi are loaded on first use: classical programs pay for none of this, and Stim is optional.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
