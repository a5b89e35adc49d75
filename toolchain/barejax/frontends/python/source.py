"""Find a function's source, rewrite it, and compile it under its own file name and line numbers."""

import ast
import copy
import dis
import functools
import linecache
import types
import weakref
from collections.abc import Iterator

from barejax.frontends.python import rewriting
from barejax.frontends.python.expressions import OPERATORS
from barejax.frontends.python.rewriting import Function, Unsupported

_converted_code: set[types.CodeType] = set()
_reasons: dict[types.CodeType, str] = {}

operators = types.SimpleNamespace()  # what converted code calls; filled in by `runtime`

# Converted functions, with the cells that they share with code that was not converted. Those outlive the trace.
outer_cells: weakref.WeakKeyDictionary[types.FunctionType, tuple[types.CellType, ...]] = weakref.WeakKeyDictionary()


def why_not_converted(code: types.CodeType) -> str | None:
    return _reasons.get(code)


def is_converted(code: types.CodeType) -> bool:
    return code in _converted_code


def rebuilt(
    function: types.FunctionType, code: types.CodeType, closure: tuple[types.CellType, ...]
) -> types.FunctionType:
    result = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    result.__qualname__, result.__module__, result.__doc__ = (
        function.__qualname__,
        function.__module__,
        function.__doc__,
    )
    vars(result).update(vars(function))
    return result


def convert_function(function: types.FunctionType) -> types.FunctionType:
    """The converted function, which shares the original's globals and closure, or the original if there can be none."""
    original = function.__code__
    if original in _converted_code:
        return function
    linecache.checkcache(original.co_filename)
    code = _convert_code(
        original, original.co_filename, "".join(linecache.getlines(original.co_filename, function.__globals__))
    )
    if code is None:
        return function
    cells = {**dict(zip(original.co_freevars, function.__closure__ or ())), OPERATORS: types.CellType(operators)}
    result = rebuilt(function, code, tuple(cells[name] for name in code.co_freevars))
    outer_cells[result] = function.__closure__ or ()
    return result


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=1024)
def _convert_code(original: types.CodeType, file: str, text: str) -> types.CodeType | None:
    try:
        node = rewriting.rewrite(copy.deepcopy(_find(original, text)), _class_name(original))
    except Unsupported as reason:
        _reasons[original] = str(reason)
        return None
    # The factory is never run. It only makes the compiler treat these names as a closure's.
    factory = ast.parse(f"def factory({', '.join([*original.co_freevars, OPERATORS])}): pass")
    assert isinstance(factory.body[0], ast.FunctionDef)
    if isinstance(node, ast.Lambda):
        factory.body[0].body = [ast.Expr(node)]
    else:
        node.name = f"{node.name}__converted"  # a recursive call must find what the name meant before
        factory.body[0].body = [node]
    module = compile(ast.fix_missing_locations(factory), file, "exec", dont_inherit=True)
    code = list(_nested(module))[2].replace(co_name=original.co_name, co_qualname=original.co_qualname)
    _converted_code.update(_nested(code))
    return code


def _class_name(code: types.CodeType) -> str | None:
    """The class whose private names this code uses."""
    scopes = code.co_qualname.split(".")
    classes = [name for name, after in zip(scopes, scopes[1:]) if "<locals>" not in (name, after)]
    return classes[-1] if classes else None


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> tuple[ast.Module, list[types.CodeType]]:
    tree = ast.parse(text)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return tree, list(_nested(compile(tree, "<source>", "exec", flags, dont_inherit=True)))


def _fingerprint(code: types.CodeType) -> list[object]:
    """What an edit would change, without what depends on how the file was compiled."""
    kept = ("BINARY_OP", "COMPARE_OP", "LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "STORE_FAST")
    return [
        (_fingerprint(step.argval) if isinstance(step.argval, types.CodeType) else repr(step.argval))
        for step in dis.get_instructions(code)
        if (step.opname in kept or step.opcode in dis.hasname)
        and not isinstance(step.argval, str | tuple | frozenset)
        or (step.opname != "LOAD_CONST" and isinstance(step.argval, str))
    ]


def _find(code: types.CodeType, text: str) -> Function:
    if not text:
        raise Unsupported("its source is not in a file")
    try:
        tree, compiled = _parse(text)
    except (SyntaxError, ValueError):
        raise Unsupported("its file has changed since it was imported") from None
    candidates = [node for node in ast.walk(tree) if isinstance(node, Function) and _defines(node, code)]
    twins = [
        other for other in compiled if (other.co_name, other.co_firstlineno) == (code.co_name, code.co_firstlineno)
    ]
    rewritten_by_pytest = any("@pytest_ar" in inner.co_names for inner in _nested(code))
    if not candidates or not (rewritten_by_pytest or _fingerprint(code) in map(_fingerprint, twins)):
        raise Unsupported("its file has changed since it was imported")
    return candidates[-1]  # of nested lambdas that all enclose the code, the innermost


def _defines(node: Function, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    body = node.body
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if c is not None and (c, d) != (0, 0)]
    whole = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [start <= first and last <= end for first, last in spans if (first, last) != whole]  # type: ignore[operator]
    return bool(inside) and all(inside)
