"""Rewrite a function so that its control flow calls operators.

malt, AutoGraph's engine, turns `break`, `continue` and `return` into flags and finds which variables are
live. Each block then becomes a closure over the function's variables.
"""

import ast
from collections.abc import Iterator

from malt.converters import break_statements, continue_statements, return_statements
from malt.pyct import anno, cfg, naming, qual_names, templates, transformer
from malt.pyct.static_analysis import activity, liveness, reaching_fndefs

from barejax.frontends.python.expressions import OPERATORS, ExpressionRewriter, thunk
from barejax.frontends.python.statements import Simplifier

Function = ast.FunctionDef | ast.Lambda

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_JUMPS = (ast.Break, ast.Continue, ast.Return)
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_FRAME_READERS = {"locals", "vars", "eval", "exec"}


class Unsupported(Exception):
    """The function is left as it is. The message says why, in case it turns out to need converting."""


def rewrite(function: Function, class_name: str | None) -> Function:
    function = Simplifier().visit(function)
    _check(function)
    _prepare(function, class_name)
    names = {name for node in ast.walk(function) for name in (getattr(node, "id", ""), getattr(node, "arg", ""))}
    info = transformer.EntityInfo("function", "", "", (), {})
    context = transformer.Context(info, naming.Namer(dict.fromkeys(names)), None)
    for converter in (break_statements, continue_statements, return_statements):
        function = converter.transform(function, context)
    graphs = cfg.build(function)
    for node in ast.walk(function):
        if isinstance(node, ast.Lambda) and node not in graphs:  # malt does not look in decorators and defaults
            graphs.update(cfg.build(node))
    function = activity.resolve(qual_names.resolve(function), context, None)
    function = liveness.resolve(reaching_fndefs.resolve(function, context, graphs), context, graphs)
    _restore_positions(function, function)
    return _BlockRewriter().visit(ExpressionRewriter().visit(function))


def _own_nodes(*nodes: ast.AST) -> Iterator[ast.AST]:
    """These nodes and their descendants, without the insides of nested functions."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _own_nodes(*ast.iter_child_nodes(node))


def _check(function: Function) -> None:
    for node in ast.walk(function):
        reason = None
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.AsyncFunctionDef | ast.ClassDef | ast.TryStar):
            reason = "defines a generator, a coroutine or a class, or uses except*"
        elif isinstance(node, ast.Try) and _jumps_past_clause(node):
            reason = "leaves a `try` with an `else`, or a `finally`, by break, continue or return"
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in _FRAME_READERS:
            reason = "calls locals(), vars(), eval() or exec()"
        elif any(isinstance(inner, ast.NamedExpr) for inner in _own_nodes(*_deferred(node))):
            reason = "uses := in the test of a `while`, a comprehension, or an operand that may be skipped"
        if reason:
            raise Unsupported(f"it {reason} (line {node.lineno})")  # type: ignore[attr-defined]


def _jumps_past_clause(node: ast.Try) -> bool:
    blocks = [*(node.body if node.orelse else ()), *node.finalbody]
    return any(isinstance(inner, _JUMPS) for inner in _own_nodes(*blocks))


def _deferred(node: ast.AST) -> list[ast.expr]:
    """The operands that end up in a function of their own."""
    if isinstance(node, ast.While):
        return [node.test]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Compare):
        return node.comparators[1:]
    return [node] if isinstance(node, (ast.BoolOp, *_COMPREHENSIONS)) else []


def _prepare(function: Function, class_name: str | None) -> None:
    """Put the tree in the form that malt expects."""
    function.args.defaults, function.args.kw_defaults = [], [None] * len(function.args.kwonlyargs)
    if isinstance(function, ast.FunctionDef):
        function.decorator_list = []
    for node in list(ast.walk(function)):
        if hasattr(node, "lineno"):
            anno.setanno(node, anno.Basic.ORIGIN, tuple(getattr(node, key) for key in _POSITION))
        for field in ("id", "attr", "arg"):
            name = getattr(node, field, None)
            if class_name and name and name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{class_name.lstrip('_')}{name}")
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            first = [*function.args.posonlyargs, *function.args.args][0].arg
            node.args = [ast.Name("__class__", ast.Load()), ast.Name(first, ast.Load())]
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            ending = [ast.Return(ast.Constant(None))] if _can_end(node.body) else []
            (wrapper,) = templates.replace(f"with {OPERATORS}.scope(): pass")
            wrapper.body, node.body = node.body + ending, [wrapper]
            anno.setanno(node, "function_context_name", OPERATORS)


def _can_end(block: list[ast.stmt]) -> bool:
    """Whether a block may run to its end, without returning or raising."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _can_end(last.body) or _can_end(last.orelse)
    if isinstance(last, ast.With):
        return _can_end(last.body)
    if isinstance(last, ast.Try):
        return any(map(_can_end, [last.body + last.orelse, *(handler.body for handler in last.handlers)]))
    if isinstance(last, ast.While | ast.For):
        endless = isinstance(last, ast.While) and isinstance(last.test, ast.Constant) and bool(last.test.value)
        return any(map(_breaks, last.body)) or not (endless or not _can_end(last.orelse))
    return not isinstance(last, ast.Return | ast.Raise)


def _breaks(node: ast.AST) -> bool:
    children = node.orelse if isinstance(node, ast.While | ast.For) else ast.iter_child_nodes(node)
    return isinstance(node, ast.Break) or any(map(_breaks, children))


def _restore_positions(node: ast.AST, parent: ast.AST) -> None:
    """malt's copies keep annotations but not positions. New nodes take those of the statement around them."""
    if "lineno" in node._attributes:
        position = anno.getanno(node, anno.Basic.ORIGIN, None) or [getattr(parent, key) for key in _POSITION]
        for key, value in zip(_POSITION, position):
            setattr(node, key, value)
        parent = node
    extra = anno.getanno(node, anno.Basic.EXTRA_LOOP_TEST, None)
    for child in [*ast.iter_child_nodes(node), *([extra] if extra else [])]:
        _restore_positions(child, parent)


def _assigned(*nodes: ast.AST) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
            names.add(node.name)
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            names |= _assigned(*ast.iter_child_nodes(node))
    return names


class _BlockRewriter(ast.NodeTransformer):
    """Turns the blocks of `if`, `while` and `for` into functions, and the statements into calls."""

    def __init__(self) -> None:
        self._globals: set[str] = set()
        self._locals: set[str] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        outer = self._globals, self._locals
        declarations = [inner for inner in _own_nodes(*node.body) if isinstance(inner, ast.Global | ast.Nonlocal)]
        self._globals = {name for inner in declarations if isinstance(inner, ast.Global) for name in inner.names}
        self._locals = _assigned(*node.body) - {name for inner in declarations for name in inner.names}
        # A bare annotation makes a name local, for the blocks' `nonlocal`, without giving it a value.
        bindings = ast.parse("\n".join(f"{name}: None" for name in sorted(self._locals))).body
        self.generic_visit(node)
        node.body = [*declarations, *self._placed(bindings, node), *node.body]
        self._globals, self._locals = outer
        return node

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        blocks = [self._block("if_true", node.body, node), self._block("if_false", node.orelse, node)]
        return blocks + self._call("choose", [node.test, "if_true", "if_false"], node)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        temporaries = self._temporaries(node)
        return [self._block("body", node.body, node)] + self._call(
            "while_loop", [thunk(node.test), "body", temporaries], node
        )

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        temporaries = self._temporaries(node)
        extra = anno.getanno(node, anno.Basic.EXTRA_LOOP_TEST, None)
        test = thunk(ExpressionRewriter().visit(extra)) if extra else ast.Constant(None)
        bind = ast.copy_location(ast.Assign([node.target], ast.Name(f"item{OPERATORS}", ast.Load())), node.target)
        block = self._block("body", [bind, *node.body], node, f"item{OPERATORS}")
        return [block] + self._call("for_loop", [node.iter, "body", test, temporaries], node)

    def _temporaries(self, loop: ast.While | ast.For) -> ast.Constant:
        """The variables that matter only within one iteration. To read one at another time is refused."""
        live = [anno.getanno(loop, key, None) for key in (anno.Static.LIVE_VARS_IN, anno.Static.LIVE_VARS_OUT)]
        dead = (_assigned(loop) & self._locals) - {str(name) for names in live for name in names or ()}
        return ast.Constant(() if None in live else tuple(sorted(dead)))  # type: ignore[arg-type]

    def _block(self, name: str, body: list[ast.stmt], owner: ast.stmt, parameter: str = "") -> ast.stmt:
        names = _assigned(*body)
        groups = {"global": names & self._globals, "nonlocal": names - self._globals}
        lines = [f" {keyword} {', '.join(sorted(group))}" for keyword, group in groups.items() if group]
        header = "\n".join([f"def {name}{OPERATORS}({parameter}):", *lines, " pass"])
        (function,) = self._placed(ast.parse(header).body, owner)
        assert isinstance(function, ast.FunctionDef)
        function.body += self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]
        return function

    def _call(self, operator: str, arguments: list[ast.expr | str], owner: ast.stmt) -> list[ast.stmt]:
        (statement,) = self._placed(ast.parse(f"{OPERATORS}.{operator}()").body, owner)
        operands = [ast.Name(f"{a}{OPERATORS}", ast.Load()) if isinstance(a, str) else a for a in arguments]
        statement.value.args = operands  # type: ignore[attr-defined]
        return [statement]

    @staticmethod
    def _placed(statements: list[ast.stmt], owner: ast.stmt) -> list[ast.stmt]:
        # The parser shares nodes such as Load among all trees in the process, and they must stay without a position.
        for node in (inner for statement in statements for inner in ast.walk(statement) if inner._attributes):
            for key, value in zip(_POSITION, (owner.lineno, owner.col_offset) * 2):
                setattr(node, key, value)
        return statements
