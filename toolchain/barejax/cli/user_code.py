"""Load `file.py:function`, and report its failures at the user's line."""

import contextlib
import difflib
import functools
import importlib.machinery
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from barejax.errors import BarejaxError, CompileError, summary
from barejax.locations import Location, raised_at


@contextlib.contextmanager
def running(what: str, file: Path) -> Iterator[None]:
    try:
        yield
    except BarejaxError:
        raise
    except SyntaxError as error:
        raise CompileError(
            f"{what} failed: {error.msg}", Location(error.filename or str(file), error.lineno or 1)
        ) from error
    except (Exception, SystemExit) as error:
        raise CompileError(f"{what} failed: {summary(error)}", raised_at(error)) from error


def _load_module(file: Path) -> ModuleType:
    """As `python file.py` would, so that it can import its neighbours, but not as __main__."""
    name = f"_barejax_source_{file.stem}"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    module = ModuleType(name)
    module.__file__, module.__loader__ = str(file), loader
    sys.modules[name] = module
    sys.path.insert(0, str(file.parent))
    with running(f"loading {file.name}", file):
        # Not through a .pyc, which misses an edit of the same length within the same second.
        exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))
    return module


def load_function(text: str, or_object: bool = False) -> tuple[Callable[..., Any], ModuleType]:
    path, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise CompileError(f"there is no file {path}")
    module = _load_module(file)
    try:
        function: Any = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if (or_object or callable(value) and not inspect.isclass(value))
            and getattr(value, "__module__", "") == module.__name__
        ]
        own = [key for key in own if key != "example_inputs" and not key.startswith("_")]
        problem = f"{file.name} has no {name!r}" if name else f"name the function, as in {path}:{(own or ['step'])[-1]}"
        nearest = difflib.get_close_matches(name, own) or own
        raise CompileError(problem + (f"\n  its functions: {', '.join(nearest)}" if nearest else "")) from None
    if not callable(function) and not (or_object and type(function).__module__ not in ("builtins", "numpy")):
        raise CompileError(f"{name} in {file.name} is a {type(function).__name__}, not a function")
    return function, module
