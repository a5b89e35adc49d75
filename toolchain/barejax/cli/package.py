"""barejax package: a PlatformIO project, or a library for one."""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from barejax.cli.check import add_check_arguments
from barejax.cli.command import Command, Result
from barejax.cli.progress import progress, remark
from barejax.cli.source import add_source_arguments, compile_source, load_source
from barejax.errors import CompileError

if TYPE_CHECKING:
    from argparse import _ArgumentGroup

    from barejax.driver.inputs.examples import Samples, Source
    from barejax.driver.program import Program
    from barejax.packaging.contents import Contents


def package_contents(arguments: Namespace, source: Source, program: Program, samples: Samples) -> Contents:
    from barejax.deploy.reporting.comparison import Tolerance
    from barejax.driver.replay import reference_name
    from barejax.packaging.contents import Contents
    from barejax.packaging.samples import sample_vectors
    from barejax.packaging.variants import other_variants

    builds, unreserved = [program.library], {"reserve_ram": 0, "reserve_flash": 0, "deadline": None}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given for the first build
        for options in other_variants(program.library):
            builds.append(compile_source(arguments, source, **options, **unreserved).library)
        if not program.library.target.is_host:
            try:
                portable = {"target": "c", "board": None, "cpu": None, "float_abi": None}
                builds.append(compile_source(arguments, source, **portable, **unreserved).library)
            except CompileError as error:
                remark("note", f"the library has no portable C to fall back on: {error}")
    vectors = sample_vectors(program, samples)
    if not vectors[0].expected:
        remark("note", "there is no reference to compare with, so `pio test` checks only the program's status")
    tolerance, reference = Tolerance(arguments.rtol, arguments.atol), reference_name(program, samples) or "nothing"
    return Contents(builds, vectors, tolerance, program.driver, arguments.constants_section, reference)


def add_package_arguments(parser: ArgumentParser, default: str) -> _ArgumentGroup:
    add_source_arguments(parser)
    group = parser.add_argument_group("package")
    group.add_argument("-o", "--output", type=Path, metavar="DIR", help=f"the project's folder; default: {default}")
    group.add_argument("--constants-section", metavar="NAME", help="put the constants in this section")
    group.add_argument("--replace", action="store_true", help="drop the other programs that DIR holds")
    add_check_arguments(parser)
    return group


def _configure(parser: ArgumentParser) -> None:
    group = add_package_arguments(parser, "build/NAME")
    group.add_argument("--library-only", action="store_true", help="write the library alone, for an existing project")


def check_package_options(arguments: Namespace) -> None:
    """What can be refused before anything is compiled."""
    from barejax.packaging.package import check_target
    from barejax.packaging.sections import check_section_name
    from barejax.registry import find_target

    check_target(find_target(arguments.target, cpu=arguments.cpu, float_abi=arguments.float_abi, board=arguments.board))
    if arguments.constants_section is not None:
        check_section_name(arguments.constants_section)


def _run(arguments: Namespace) -> Result:
    from barejax.packaging.package import write_package

    check_package_options(arguments)
    source = load_source(arguments)
    program = compile_source(arguments, source)
    contents = package_contents(arguments, source, program, source.samples(program))
    folder = arguments.output or Path("build", contents.name)
    with progress("Writing the package"):
        package = write_package(contents, folder, arguments.library_only, arguments.replace)
    for note in package.notes:
        remark("note", note)
    held = ", ".join(package.programs)
    if package.board:
        text = f"Wrote a project for {package.board.name} with {held} to {folder}/. There: pio run, pio test"
    else:
        text = f"Wrote a library with {held} to {folder}/. Put it in a project's lib/ folder."
    if package.board and contents.vectors[0].expected:
        text += f"\nIts test compares with {contents.reference}."
    data = {"folder": folder, "library": package.library_folder, "programs": package.programs, "notes": package.notes}
    return Result(f"{program.report}\n{text}", program.report.as_dict() | {"package": data})


COMMAND = Command("package", "write a PlatformIO project, or a library for one", _configure, _run)
