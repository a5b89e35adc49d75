"""Move a program's constants to a named section, such as one that lies in external flash."""

import re

from barejax.deploy.library.archive import archive, archived_object
from barejax.deploy.library.board_memory import check_section_name, with_constants_in
from barejax.deploy.library.elf import Elf

__all__ = ["archive_with_section", "check_section_name", "source_with_section"]


def archive_with_section(name: str, content: bytes, section: str) -> bytes:
    code = archived_object(content)
    return archive(name, with_constants_in(code, section), Elf(code).exported)


def source_with_section(source: bytes, section: str) -> bytes:
    check_section_name(section)
    attribute = f'__attribute__((section("{section}"))) '.encode()
    return re.sub(rb"^(?=static const [^=(]*\[[^=]*=)", attribute, source, flags=re.MULTILINE)
