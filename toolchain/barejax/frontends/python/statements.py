"""Rewrites `match` and `assert` as `if`, so that they too can depend on run-time values."""

import ast
import copy
from collections.abc import Sequence
from typing import Any, TypeVar

from barejax.frontends.python.expressions import OPERATORS

Bindings = dict[str, ast.expr]
_Node = TypeVar("_Node", bound=ast.AST)


def _helper(name: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(OPERATORS, ast.Load()), "matches", ast.Load())
    return ast.Call(function, [ast.Constant(name), *arguments], [])


def _all(tests: Sequence[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), list(tests)) if len(tests) > 1 else next(iter(tests), ast.Constant(True))


def _tests(pattern: ast.pattern, subject: ast.expr, names: Bindings) -> list[ast.expr]:
    """The conditions on which a pattern matches. `names` gets what it captures."""
    subject = copy.deepcopy(subject)
    parts: list[tuple[ast.pattern, ast.expr]] = []
    tests: list[ast.expr] = []
    match pattern:
        case ast.MatchValue(value):
            return [ast.Compare(subject, [ast.Eq()], [value])]
        case ast.MatchSingleton(value):
            return [ast.Compare(subject, [ast.Is()], [ast.Constant(value)])]
        case ast.MatchAs(_, name) | ast.MatchStar(name):
            names.update({name: subject} if name else {})
            parts = [(inner, subject) for inner in [getattr(pattern, "pattern", None)] if inner]
        case ast.MatchOr(options):
            found: list[Bindings] = [{} for _ in options]
            tests = [_all(_tests(option, subject, captured)) for option, captured in zip(options, found)]
            names.update(found[-1])
            for test, captured in reversed(list(zip(tests, found))[:-1]):
                names.update({key: ast.IfExp(copy.deepcopy(test), part, names[key]) for key, part in captured.items()})
            return [ast.BoolOp(ast.Or(), tests)]
        case ast.MatchSequence(items):
            star = next((at for at, item in enumerate(items) if isinstance(item, ast.MatchStar)), len(items))
            places: list[Any] = [*range(star), (star, len(items) - star - 1), *range(star + 1 - len(items), 0)]
            tests = [_helper("sequence", subject, ast.Constant(len(items)), ast.Constant(star < len(items)))]
            parts = [(item, _helper("item", subject, ast.Constant(at))) for item, at in zip(items, places)]
        case ast.MatchMapping(keys, patterns, rest):
            listed = ast.Tuple(copy.deepcopy(keys), ast.Load())
            tests = [_helper("mapping", subject, listed)]
            parts = [(item, ast.Subscript(subject, key, ast.Load())) for item, key in zip(patterns, keys)]
            names.update({rest: _helper("rest", subject, listed)} if rest else {})
        case ast.MatchClass(kind, positional, keywords, patterns):
            tests = [_helper("instance", subject, kind, ast.Constant(tuple(keywords)))]  # type: ignore[arg-type]
            parts = [(item, _helper("field", subject, kind, ast.Constant(at))) for at, item in enumerate(positional)]
            parts += [(item, ast.Attribute(subject, key, ast.Load())) for key, item in zip(keywords, patterns)]
    return tests + [test for inner, part in parts for test in _tests(inner, part, names)]


def _placed(node: _Node, origin: ast.AST) -> _Node:
    for inner in ast.walk(node):
        if inner._attributes and not hasattr(inner, "lineno"):
            ast.copy_location(inner, origin)
    return node


class Simplifier(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = node.msg or ast.Constant(ast.unparse(node.test))
        error = ast.Call(ast.Name("AssertionError", ast.Load()), [message], [])
        return _placed(ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error)], []), node)

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"subject{node.lineno}{OPERATORS}"
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            names: Bindings = {}
            tests = _tests(case.pattern, ast.Name(name, ast.Load()), names)
            if case.guard and names:
                parameters = ast.arguments([], [ast.arg(key) for key in names], None, [], [], None, [])
                tests.append(ast.Call(ast.Lambda(parameters, case.guard), list(names.values()), []))
            elif case.guard:
                tests.append(case.guard)
            body = [*(ast.Assign([ast.Name(key, ast.Store())], part) for key, part in names.items()), *case.body]
            rest = [_placed(one, case.pattern) for one in ([ast.If(_all(tests), body, rest)] if tests else body)]
        return [_placed(ast.Assign([ast.Name(name, ast.Store())], node.subject), node.subject), *map(_unshared, rest)]


def _unshared(node: Any) -> Any:
    """A copy in which no node stands in two places."""
    if isinstance(node, list):
        return list(map(_unshared, node))
    if not isinstance(node, ast.AST):
        return node
    return ast.copy_location(type(node)(**{name: _unshared(value) for name, value in ast.iter_fields(node)}), node)
