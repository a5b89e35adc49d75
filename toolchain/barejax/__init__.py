"""Compile JAX and PennyLane functions to heap-free code for microcontrollers and FPGAs."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are loaded on first use, so that `barejax --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
