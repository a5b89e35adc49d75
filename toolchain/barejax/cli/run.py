"""barejax run: the compiled code against the reference."""

from __future__ import annotations

import io
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barejax.cli.check import add_check_arguments, check
from barejax.cli.command import Command, Result
from barejax.cli.progress import progress
from barejax.cli.source import add_source_arguments, compile_source, load_source
from barejax.errors import CompileError

if TYPE_CHECKING:
    import numpy as np

_VALUES_SHOWN = 16


def _configure(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--profile", action="store_true", help="count the first sample's instructions by line or layer")
    group.add_argument(
        "--save", type=Path, metavar="FILE.npz", help="write the results, with samples on the first axis"
    )
    group = parser.add_argument_group("board")
    group.add_argument("--port", nargs="?", const="", help="run on the board at this serial port, or on the only one")
    group.add_argument("--baud", type=int, help="default: the board's")
    add_check_arguments(parser)


def _json_values(array: np.ndarray) -> Any:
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


def _save(results: dict[str, list[np.ndarray]], file: Path) -> None:
    import zipfile

    import numpy as np

    from barejax.deploy.library import write_files

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # numpy.savez cannot take a result named `file`
        for name, samples in results.items():
            if len({sample.shape for sample in samples}) > 1:
                raise CompileError(f"cannot save {name}, whose shape differs from sample to sample")
            array = np.stack(samples)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(np.float32) if array.dtype.name == "bfloat16" else array)
    write_files({file.name: content.getvalue()}, file.parent)


def _run(arguments: Namespace) -> Result:
    if arguments.save and arguments.save.suffix != ".npz":
        raise CompileError(f"--save writes a .npz file, not {arguments.save.name}")
    source = load_source(arguments)
    program = compile_source(arguments, source)
    samples = source.samples(program)
    cycles = stack_used = None
    if arguments.port is None:
        outcome = check(program, samples, arguments)
    else:
        with program.connect(arguments.port or None, baud=arguments.baud) as board:
            outcome = check(program, samples, arguments, call=board, place=f"on {board.port}")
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
        with progress("Counting instructions in QEMU"):
            profile = program.profile(*samples.arguments(samples.leaves[0]))
        lines.append(str(profile))
        data["profile"] = profile.as_dict()
    if arguments.save:
        _save(outcome.results, arguments.save)
    return Result("\n".join(lines), data, exit_code=int(not outcome.passed))


COMMAND = Command("run", "run the compiled code and compare it with the reference", _configure, _run)
