"""From the words of a command line to a compiled program and the samples to run it on."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barejax.cli.flags import add_option_flags, given_options
from barejax.cli.progress import progress
from barejax.cli.user_code import load_function, running
from barejax.errors import CompileError

if TYPE_CHECKING:
    from barejax.driver.inputs.examples import Source
    from barejax.driver.program import Program

_MODEL_SUFFIXES = (".tflite", ".mlir")
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def add_source_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="file.py:function, or a .tflite or StableHLO .mlir file")
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        help="for each argument, a type such as f32[4,4] or a .npy, .npz, .csv or .wav file; NAME= in front picks the "
        "argument, and TYPE:FILE gives both. Default: the module's example_inputs()",
    )
    parser.add_argument("--decimal", choices=_DECIMAL_MARKS, help="the decimal mark of a CSV file that is ambiguous")
    add_option_flags(parser)


def load_source(arguments: Namespace) -> Source:
    from barejax.registry import find_target

    # Before JAX and the user's module are loaded, so that a slip here is reported at once.
    find_target(arguments.target, cpu=arguments.cpu, float_abi=arguments.float_abi, board=arguments.board)
    text, options = arguments.source, given_options(arguments)
    is_model = text.lower().endswith(_MODEL_SUFFIXES)
    if not is_model and ".py:" not in text and not text.endswith(".py"):
        raise CompileError(f"cannot compile {text}: SOURCE is file.py:function, or a .tflite or .mlir file")
    with progress(f"Loading {text}"):
        from barejax.driver.inputs.examples import FunctionSource, ModelSource

        decimal = _DECIMAL_MARKS.get(arguments.decimal)
        if is_model:
            return ModelSource(Path(text).expanduser(), arguments.input, decimal, arguments.seed or 0)
        function, module = load_function(text)
        with running("example_inputs()", Path(module.__file__ or "")):
            examples = module.example_inputs() if hasattr(module, "example_inputs") else None
        return FunctionSource(
            function, examples, options.get("state", ()), arguments.input, decimal, arguments.seed or 0
        )


def compile_source(arguments: Namespace, source: Source | None = None, **overrides: Any) -> Program:
    """`overrides` replace the options on the command line."""
    source = source or load_source(arguments)
    options = given_options(arguments)
    if "calibration" in options:
        options["calibration"] = source.calibration(options["calibration"])
    if "passes" in options:
        options["passes"] = {}
        for stage, text in arguments.passes:
            options["passes"].setdefault(stage, []).append(load_function(text)[0] if ".py:" in text else text)
    with progress(f"Compiling {arguments.source}"):
        from barejax.driver.compiler import compile

        return compile(source.subject, *source.examples, **options | overrides)
