"""The library: one folder that PlatformIO, the Arduino IDE, CMake, Zephyr and ESP-IDF can all use."""

import json
from collections.abc import Sequence

from barejax.deploy.library import header
from barejax.packaging import sections, variants
from barejax.packaging.contents import Contents, Tree, templates, tree
from barejax.packaging.example import sketch

_FIRST_VERSION = "1.0.0"

_EXACT_HEADER = """\
/* Where the build has chosen an archive, that archive's own header takes the place of what follows.
 * The sizes below are enough for every archive, and for the portable C. */
#if defined(__has_include)
#if __has_include(<{name}_exact.h>)
#include <{name}_exact.h>
#endif
#endif

"""


def program_files(contents: Contents) -> Tree:
    """The header, the archives with the rules for choosing one, and the portable C."""
    name, signature, board = contents.name, contents.library.signature, contents.library.board
    section, reported = contents.constants_section or (board and board.constants_section), contents.library.target
    files: dict[str, str | bytes] = {}
    archives = [build for build in contents.builds if build.target.has_machine_code]
    for build in contents.builds:
        if build in archives:
            folder, code = variants.folder(build.target), build.files[f"lib{name}.a"]
            code = sections.archive_with_section(name, code, section) if section else code
            files |= {f"src/{place}/lib{name}.a": code for place in variants.ide_folders(build.target)}
            files[f"variants/{name}/{folder}/{name}_exact.h"] = build.files[f"{name}.h"]
            files[f"variants/{name}/{folder}/{name}.json"] = build.files[f"{name}.json"]
        else:
            code = build.files[f"{name}.c"]
            files[f"src/{name}.c"] = sections.source_with_section(code, section) if section else code
    if archives:
        files[f"variants/{name}/select.h"] = variants.selection_rules([build.target for build in archives], reported)
    workspace, stack = max(b.workspace_bytes for b in contents.builds), max(b.stack_bytes for b in contents.builds)
    files |= {f"src/{file}": text for file, text in contents.library.files.items() if file.endswith(".h")}
    files |= {f"src/external/{file}": text for file, text in contents.library.c_sources.items()}
    opening = variants.slower_build_notice(name, reported) + _EXACT_HEADER.format(name=name)
    files[f"src/{name}.h"] = opening * bool(archives) + header(signature, workspace, stack)
    example = {f"examples/{name}/{name}.ino": sketch(signature)} if signature.qubits is None else {}
    return tree(files, name) | tree(example, name, is_users=True)


def shared_files(library_name: str, programs: Sequence[str], paths: Sequence[str]) -> Tree:
    """The manifests and build scripts, for a library whose programs have the files at `paths`."""
    description = f"{', '.join(programs)}, compiled from JAX by barejax"
    manifest = {
        "name": library_name,
        "version": _FIRST_VERSION,
        "description": description,
        "keywords": ["jax", "barejax"],
        "frameworks": "*",
        "platforms": "*",
        "build": {"extraScript": "select_archive.py"},
    }
    properties = {
        "name": library_name,
        "version": _FIRST_VERSION,
        "author": "barejax",
        "maintainer": "barejax",
        "sentence": f"{description}.",
        "paragraph": "It needs no heap and no runtime.",
        "category": "Data Processing",
        "url": "",
        "architectures": "*",
        "includes": ",".join(f"{name}.h" for name in programs),
    }
    if _archives_suffice(programs, paths):
        properties["precompiled"] = "full"
    scripts = {path: text.replace("@LIBRARY@", library_name) for path, text in templates("library").items()}
    scripts["library.properties"] = "".join(f"{key}={value}\n" for key, value in properties.items())
    scripts["idf_component.yml"] = f"version: {json.dumps(_FIRST_VERSION)}\ndescription: {json.dumps(description)}\n"
    return tree(scripts) | tree({"library.json": json.dumps(manifest, indent=2) + "\n"}, is_users=True)


def _archives_suffice(programs: Sequence[str], paths: Sequence[str]) -> bool:
    """Once the Arduino IDE finds a folder of archives it compiles no C at all, so each folder must hold everything."""
    folders = {path.rpartition("/")[0] for path in paths if path.endswith(".a")}
    other_sources = {path for path in paths if path.endswith(".c")} - {f"src/{name}.c" for name in programs}
    complete = all(f"{folder}/lib{name}.a" in paths for folder in folders for name in programs)
    return bool(folders) and complete and not other_sources
