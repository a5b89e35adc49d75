"""Fill in the templates of a project."""

from string import Template

from barejax import __version__
from barejax.registry.resources import data_folder


def fill(template: str, **fields: object) -> str:
    text = (data_folder("hls") / template).read_text(encoding="ascii")
    return Template(text).substitute(fields, version=__version__)
