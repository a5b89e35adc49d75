"""From the words of a command line to a compiled program and the samples to run it on."""

from __future__ import annotations

import re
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

_MODEL_SUFFIXES = (".tflite", ".onnx", ".keras", ".mlir", ".qasm", ".qasm3")
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def add_source_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="file.py:function, file.py:object, or a model file")
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        help="for each argument, a type such as f32[4,4] or a .npy, .npz, .csv or .wav file; NAME= in front picks the "
        "argument, TYPE:FILE gives both, and log.csv:a,b picks columns. A log whose header has the arguments' names "
        "feeds them all. Default: the module's example_inputs()",
    )
    parser.add_argument("--decimal", choices=_DECIMAL_MARKS, help="the decimal mark of a CSV file that is ambiguous")
    group = parser.add_argument_group("object")
    many: dict[str, Any] = {"action": "extend", "type": lambda text: re.split(", ?", text), "default": []}
    group.add_argument("--method", metavar="NAME", help="a method to compile; give one for each", **many)
    group.add_argument("--parameter", "--parameters", metavar="NAME", help="an attribute to tune at run time", **many)
    group.add_argument("--replay", metavar="NAME,NAME", help="the methods that each sample calls; default: all", **many)
    add_option_flags(parser)


def _object_source(subject: object, examples: object, arguments: Namespace, decimal: str | None) -> Source:
    """A class stands for the object that it makes with no arguments."""
    from barejax.driver.inputs.methods import ObjectSource
    from barejax.frontends.objects.capture import public_methods
    from barejax.support.names import default_program_name

    file, _, name = arguments.source.rpartition(":")
    if isinstance(subject, type):
        with running(f"{name}()", Path(file)):
            subject, name = subject(), name.lower()
    methods = list(dict.fromkeys(arguments.method or (examples if isinstance(examples, dict) else ())))
    if not methods:
        known = ", ".join(public_methods(subject)) or "none"
        raise CompileError(
            f"{arguments.source} is an object: give --method for each of its methods to compile ({known})"
        )
    source = ObjectSource(subject, methods, arguments.replay, examples, arguments.input, decimal, arguments.seed or 0)
    source.options = {**source.options, "name": default_program_name(name), "parameters": tuple(arguments.parameter)}
    return source


def load_source(arguments: Namespace) -> Source:
    from barejax.registry import find_target

    # Before JAX and the user's module are loaded, so that a slip here is reported at once.
    find_target(arguments.target, cpu=arguments.cpu, float_abi=arguments.float_abi, board=arguments.board)
    text, options = arguments.source, given_options(arguments)
    is_model = text.lower().endswith(_MODEL_SUFFIXES)
    if not is_model and ".py:" not in text and not text.endswith(".py"):
        raise CompileError(
            f"cannot compile {text}: SOURCE is file.py:function, or a file: {', '.join(_MODEL_SUFFIXES)}"
        )
    with progress(f"Loading {text}"):
        from barejax.driver.inputs.examples import FunctionSource, ModelSource

        decimal = _DECIMAL_MARKS.get(arguments.decimal)
        if is_model:
            return ModelSource(Path(text).expanduser(), arguments.input, decimal, arguments.seed or 0)
        function, module = load_function(text, or_object=True)
        with running("example_inputs()", Path(module.__file__ or "")):
            examples = module.example_inputs() if hasattr(module, "example_inputs") else None
        if (
            arguments.method
            or arguments.parameter
            or arguments.replay
            or isinstance(function, type)
            or not callable(function)
        ):
            return _object_source(function, examples, arguments, decimal)
        return FunctionSource(
            function, examples, options.get("state", ()), arguments.input, decimal, arguments.seed or 0
        )


def compile_source(arguments: Namespace, source: Source | None = None, **overrides: Any) -> Program:
    """`overrides` replace the options on the command line."""
    source = source or load_source(arguments)
    options = {**source.options, **given_options(arguments)}
    if "calibration" in options:
        options["calibration"] = source.calibration(options["calibration"])
    if "passes" in options:
        options["passes"] = {}
        for stage, text in arguments.passes:
            options["passes"].setdefault(stage, []).append(load_function(text)[0] if ".py:" in text else text)
    with progress(f"Compiling {arguments.source}"):
        from barejax.driver.compiler import compile

        return compile(source.subject, *source.examples, **options | overrides)
