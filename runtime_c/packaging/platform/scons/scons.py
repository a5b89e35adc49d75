"""Stands in for PlatformIO's tool-scons package, so that a build needs no registry."""

import sys

try:
    import SCons.Script
except ImportError:
    sys.exit(
        f"Error: SCons is missing. Use the `pio` that came with barejax, or: {sys.executable} -m pip install scons"
    )

SCons.Script.main()
