"""Check that C source stays within what Vitis HLS synthesises (AMD's UG1399), and can be given a latency."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterator

from pycparser import CParser, c_ast, c_parser

_PRELUDE = (
    "".join(f"typedef int {sign}int{width}_t; " for sign in ("", "u") for width in (8, 16, 32, 64))
    + "typedef _Bool bool; typedef unsigned size_t; "
)
_COMMENT_OR_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"|/\*.*?\*/|//[^\n]*', re.DOTALL)
_OTHER_DIRECTIVE = re.compile(r"^[ \t]*#(?![ \t]*pragma[ \t]+HLS\b).*$", re.MULTILINE)
_LONG_TABLE = re.compile(r"= *\{[-+\d\s.,aAbBcCdDeEfFux]{200,}\}")  # only numbers, and slow to parse
_KNOWN_CALLS = re.compile(r"U?INT\d+_C|sqrtf?")
_ONLY_SIMULATED = re.compile(r"^(#ifdef __SYNTHESIS__\n[^#]*)(#else\n[^#]*)", re.MULTILINE)
_ALLOCATORS = {"malloc", "calloc", "realloc", "free", "alloca", "aligned_alloc"}
_MODES = "ap_none|ap_vld|ap_memory|ap_ctrl_hs|axis|s_axilite"
_PRAGMAS = [
    r"PIPELINE( II=[1-9]\d*( style=flp)?| off)?",
    r"UNROLL( factor=[1-9]\d*)?",
    r"INLINE( off)?",
    r"LOOP_TRIPCOUNT min=\d+ max=\d+( avg=\d+)?",
    r"ALLOCATION operation instances=\w+ limit=[1-9]\d*",
    r"ARRAY_PARTITION variable=(?P<name>\w+) type=(complete|(cyclic|block) factor=[1-9]\d*) dim=\d",
    rf"INTERFACE mode=({_MODES}) port=(return|(?P<name>\w+))( bundle=\w+)?( offset=0x[\da-f]+)?",
]
_LOOPS = (c_ast.For, c_ast.While, c_ast.DoWhile)


def violations(source: str) -> list[str]:
    """What in `source` breaks a rule, each with its line. Macros are not expanded."""
    text = _COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " + "\n" * m[0].count("\n"), source)
    text = _ONLY_SIMULATED.sub(lambda m: m[1] + "\n" * m[2].count("\n"), text)
    text = _LONG_TABLE.sub(lambda m: "= {0}" + "\n" * m[0].count("\n"), _OTHER_DIRECTIVE.sub("", text))
    try:
        unit = CParser().parse(_PRELUDE + text, "line")
    except c_parser.ParseError as error:
        return [f"not C99: {error}"]
    functions = {node.decl.name: node for node in unit.ext if isinstance(node, c_ast.FuncDef)}
    outer = [node for node in unit.ext if not isinstance(node, c_ast.FuncDef)]
    found = [fault for node in outer for fault in _faults(node, functions, {})]
    global_arrays = _arrays(outer)
    for function in functions.values():
        found += _faults(function, functions, global_arrays | _arrays(list(_walk(function))))
        found += _loop_faults(function)
    found += _recursion(functions)
    return [f"line {node.coord.line if node.coord else '?'}: {what}" for node, what in found]


def _walk(node: c_ast.Node) -> Iterator[c_ast.Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(node))


def _arrays(nodes: list[c_ast.Node]) -> dict[str, bool]:
    """Whether each variable is an array."""
    return {node.name: isinstance(node.type, c_ast.ArrayDecl) for node in nodes if isinstance(node, c_ast.Decl)}


def _is_constant(node: c_ast.Node | None) -> bool:
    return node is not None and not any(isinstance(part, c_ast.ID) for part in _walk(node))


def _is_array(node: c_ast.Node, variables: dict[str, bool]) -> bool:
    return isinstance(node, c_ast.ID) and variables.get(node.name, False)


def _fault(node: c_ast.Node, functions: dict[str, c_ast.FuncDef], variables: dict[str, bool]) -> str | None:
    match node:
        case c_ast.Goto():
            return "goto"
        case c_ast.PtrDecl(type=c_ast.FuncDecl()) | c_ast.FuncCall(name=c_ast.UnaryOp() | c_ast.ArrayRef()):
            return "a function pointer"
        case c_ast.Cast(to_type=c_ast.Typename(type=c_ast.PtrDecl())):
            return "a pointer cast"
        case c_ast.PtrDecl() | c_ast.UnaryOp(op="*" | "&"):
            return "a pointer"
        case c_ast.BinaryOp() if _is_array(node.left, variables) or _is_array(node.right, variables):
            return "pointer arithmetic"
        case c_ast.ArrayDecl() if not _is_constant(node.dim):
            return "an array without a constant size"
        case c_ast.FuncCall(name=c_ast.ID(name=name)) if name not in functions and not _KNOWN_CALLS.fullmatch(name):
            return f"allocation ({name})" if name in _ALLOCATORS else f"a call to {name}, which is not defined here"
        case c_ast.Pragma():
            return _pragma_fault(" ".join(node.string.split()[1:]), variables)
    return None


def _faults(
    root: c_ast.Node, functions: dict[str, c_ast.FuncDef], variables: dict[str, bool]
) -> list[tuple[c_ast.Node, str]]:
    return [(node, fault) for node in _walk(root) if (fault := _fault(node, functions, variables))]


def _pragma_fault(text: str, variables: dict[str, bool]) -> str | None:
    match = next(filter(None, (re.fullmatch(form, text) for form in _PRAGMAS)), None)
    if not match:
        return f"an unknown pragma, {text}"
    name = match.groupdict().get("name")
    return f"a pragma for {name}, which is not declared" if name and name not in variables else None


def _changes(node: c_ast.Node, name: str) -> bool:
    target = getattr(node, "lvalue", None) or (
        node.expr if getattr(node, "op", "") in ("++", "--", "p++", "p--") else None
    )
    return isinstance(target, c_ast.ID) and target.name == name


def _has_constant_bound(loop: c_ast.Node) -> bool:
    match loop:
        case c_ast.For(
            init=c_ast.DeclList(decls=[c_ast.Decl(name=name, init=start)])
            | c_ast.Assignment(op="=", lvalue=c_ast.ID(name=name), rvalue=start),
            cond=c_ast.BinaryOp(op="<" | "<=" | ">" | ">=" | "!=", left=c_ast.ID(name=tested), right=limit),
        ):
            is_steady = _changes(loop.next, name) and _is_constant(getattr(loop.next, "rvalue", limit))
            is_left_alone = not any(_changes(node, name) for node in _walk(loop.stmt))
            return tested == name and is_steady and is_left_alone and _is_constant(start) and _is_constant(limit)
    return False


def _loop_faults(function: c_ast.FuncDef) -> Iterator[tuple[c_ast.Node, str]]:
    labels = [node for node in _walk(function) if isinstance(node, c_ast.Label)]
    labelled, seen = {id(label.stmt) for label in labels}, set()
    for label in labels:
        if label.name in seen:
            yield label, f"a second label {label.name}"
        seen.add(label.name)
    for loop in (node for node in _walk(function) if isinstance(node, _LOOPS)):
        if id(loop) not in labelled:
            yield loop, "a loop without a label"
        pragmas = [
            item.string for item in getattr(loop.stmt, "block_items", None) or () if isinstance(item, c_ast.Pragma)
        ]
        if not _has_constant_bound(loop) and not any("LOOP_TRIPCOUNT" in pragma for pragma in pragmas):
            yield loop, "a loop with neither a constant bound nor LOOP_TRIPCOUNT"


def _recursion(functions: dict[str, c_ast.FuncDef]) -> list[tuple[c_ast.Node, str]]:
    calls = {
        name: {getattr(node.name, "name", "") for node in _walk(function) if isinstance(node, c_ast.FuncCall)}
        for name, function in functions.items()
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        return [(functions[cycle[0]], f"recursion ({' -> '.join(cycle)})")]
    return []
