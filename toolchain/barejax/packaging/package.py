"""Add a program to the package in a folder."""

from dataclasses import dataclass
from pathlib import Path

from barejax.deploy.firmware.link import serving_stack_bytes
from barejax.deploy.firmware.runtime import emulated_board
from barejax.errors import CompileError
from barejax.packaging import library, project
from barejax.packaging.contents import Contents, Tree
from barejax.packaging.folder import Record, content_hash, read_record, update_folder
from barejax.packaging.sections import check_section_name
from barejax.registry import Board, Target, find_target
from barejax.support.artifacts import Library


@dataclass(frozen=True)
class Package:
    library_folder: Path
    programs: list[str]
    board: Board | None  # None for a library alone
    notes: list[str]


def check_target(target: Target) -> None:
    if target.is_fpga:
        raise CompileError("an FPGA is not packaged or flashed: `barejax build`, then run `vitis_hls -f run_hls.tcl`")
    if target.architecture == "host":
        raise CompileError("the target host has no package: `barejax build` writes its library and an executable")


def project_board(built: Library) -> Board | None:
    """The board that a project is for. Portable C without a board has no project."""
    if built.board is None and built.target.is_host:
        return None
    board = built.board or emulated_board(built.target)
    project.check_board(board)
    return board


def write_package(contents: Contents, folder: Path, library_only: bool = False, replace: bool = False) -> Package:
    """The folder's other programs stay, unless `replace` is set."""
    name = contents.name
    check_target(contents.library.target)
    if contents.constants_section is not None:
        check_section_name(contents.constants_section)
    board = None if library_only else project_board(contents.library)
    record = read_record(folder) or Record(name, board is not None)
    if record.is_project != (board is not None):
        held, advice = ("a project", "leave out") if record.is_project else ("a library alone", "add")
        raise CompileError(f"{folder} holds {held}; {advice} --library-only, or choose another folder")
    if replace:
        record.stack_bytes, record.paths = {}, {}
    if clashes := [other for other in record.paths if other != name and other.lower() == name.lower()]:
        raise CompileError(f"{folder} holds the program {clashes[0]}, whose macros would be those of {name}")

    place = f"lib/{record.library}/" if board else ""
    files = {place + path: file for path, file in library.program_files(contents).items()}
    files |= project.program_files(contents, board) if board else {}
    _check_shared_sources(files, name, record, folder)
    record.paths[name] = [path for path, file in files.items() if file.program]
    record.stack_bytes[name] = serving_stack_bytes(contents.library)

    programs = list(record.paths)
    paths = [path.removeprefix(place) for paths in record.paths.values() for path in paths if path.startswith(place)]
    files |= {place + path: file for path, file in library.shared_files(record.library, programs, paths).items()}
    if board:
        files |= project.shared_files(board, _core(contents, board), programs, max(record.stack_bytes.values()))
    return Package(folder / place, programs, board, update_folder(folder, files, record))


def _core(contents: Contents, board: Board) -> Target:
    """The target of the start-up code, which portable C does not name."""
    target = contents.library.target
    return find_target(board=board) if target.is_host else target


def _check_shared_sources(files: Tree, name: str, record: Record, folder: Path) -> None:
    """Two programs may bring a file of one name, such as a QPU's driver, and it then has to be the same file."""
    for other, paths in record.paths.items():
        for path in files.keys() & paths if other != name else ():
            if content_hash(files[path].content) != record.hashes.get(path):
                raise CompileError(
                    f"{name} and {other}, which {folder} holds, need different versions of {path}\n"
                    "  rename one, or start afresh with --replace"
                )
