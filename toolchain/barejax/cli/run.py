"""barejax run: the compiled code against the reference."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from barejax.cli.check import add_check_arguments, check
from barejax.cli.command import Command, Result
from barejax.cli.pages import first_profiles, report_page
from barejax.cli.source import add_source_arguments, compile_source, load_source
from barejax.errors import CompileError

if TYPE_CHECKING:
    import numpy as np

_VALUES_SHOWN = 16


def _configure(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--profile", action="store_true", help="count the first sample's instructions by line or layer")
    group.add_argument("--save", type=Path, metavar="FILE", help="write each sample's results, as .csv or .npz")
    group.add_argument(
        "--report",
        type=Path,
        nargs="?",
        const=Path(),
        metavar="FILE.html",
        help="write a page with plots of the results, the reference and the error; default: NAME.html",
    )
    group = parser.add_argument_group("board")
    group.add_argument("--port", nargs="?", const="", help="run on the board at this serial port, or on the only one")
    group.add_argument("--baud", type=int, help="default: the board's")
    add_check_arguments(parser)


def _json_values(array: np.ndarray) -> object:
    """JSON has no NaN, infinity or complex numbers: the first two become strings, and the last pairs."""
    import numpy as np

    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind in "iub":
        return array.tolist()
    array = array.astype(float)
    values = array.astype(object)
    values[~np.isfinite(array)] = array[~np.isfinite(array)].astype(str)
    return values.tolist()


def _shown(name: str, samples: list[np.ndarray]) -> str:
    import numpy as np

    label = f"{name}{f' of sample {len(samples) - 1}' * (len(samples) > 1)} = "
    return label + np.array2string(samples[-1], 120, 6, threshold=_VALUES_SHOWN, prefix=label)


def _refuse_to_overwrite_an_input(arguments: Namespace) -> None:
    from barejax.driver.inputs.specs import parse_spec

    for file in (parse_spec(text).file for text in arguments.input if arguments.save and arguments.save.exists()):
        if file and file.exists() and file.samefile(arguments.save):
            raise CompileError(f"--save would overwrite the input {file}; choose another name")


def _run(arguments: Namespace) -> Result:
    if arguments.save and arguments.save.suffix.lower() not in (".npz", ".csv"):
        raise CompileError(f"--save writes a .npz or .csv file, not {arguments.save.name}")
    if arguments.report and arguments.report.name and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise CompileError(f"--report writes a .html file, not {arguments.report.name}")
    _refuse_to_overwrite_an_input(arguments)
    source = load_source(arguments)
    program = compile_source(arguments, source)
    samples = source.samples(program)
    cycles = stack_used = None
    if arguments.port is None:
        outcome = check(program, samples, arguments)
    else:
        with program.connect(arguments.port or None, baud=arguments.baud) as board:
            outcome = check(program, samples, arguments, call=board.call_entry, place=f"on {board.port}")
        cycles, stack_used = board.cycles, board.stack_used
    lines = [str(program.report), *(_shown(name, values) for name, values in outcome.results.items()), outcome.text]
    data = program.report.as_dict() | {"check": outcome.data}
    if cycles is not None:
        stack = "" if stack_used is None else f" and {stack_used:,} bytes of stack"
        lines.append(f"The last call took {cycles:,} cycles{stack}.")
        data |= {"cycles": cycles, "stack_used": stack_used}
    if arguments.json:
        data["results"] = {name: list(map(_json_values, values)) for name, values in outcome.results.items()}
    if arguments.profile:
        profiles = first_profiles(program, samples)
        lines += map(str, profiles)
        described = {profile.method: profile.as_dict() for profile in profiles}
        data["profile"] = described.get(None, described)
    if arguments.save:
        from barejax.cli.saving import save_results

        save_results(outcome.results, arguments.save)
    if arguments.report:
        from barejax.deploy.library import write_files

        page = arguments.report if arguments.report.name else Path(f"{program.name}.html")
        write_files({page.name: report_page(program, samples, outcome)}, page.parent)
        lines.append(f"Wrote {page}")
    return Result("\n".join(lines), data, exit_code=int(not outcome.passed))


COMMAND = Command("run", "run the compiled code and compare it with the reference", _configure, _run)
