"""Turn compiled code into what a firmware engineer links: a header, an archive and a manifest."""

from barejax.deploy.library.build import build_library
from barejax.deploy.library.c_header import header
from barejax.deploy.library.files import write_files
from barejax.deploy.library.report import Report

__all__ = ["Report", "build_library", "header", "write_files"]
