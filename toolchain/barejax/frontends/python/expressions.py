"""Rewrite expressions and assignments as calls of operators, each at the position of what it replaces."""

import ast
import copy

OPERATORS = "ag__"  # the name by which converted code knows them; malt's templates use it too

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def _operator(name: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(OPERATORS, ast.Load()), name, ast.Load())


def _call(name: str, origin: ast.AST, *arguments: ast.expr | str | bool) -> ast.Call:
    operands = [value if isinstance(value, ast.AST) else ast.Constant(value) for value in arguments]
    return ast.copy_location(ast.Call(_operator(name), operands, []), origin)


def thunk(expression: ast.expr) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(ast.arguments([], [], None, [], [], None, []), expression), expression)


def _method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), []), owner)


def _is_operator(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == OPERATORS


def _only_raises(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise) and handler.body[-1].exc is None


class ExpressionRewriter(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _call("load", node, node, node.id) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("Attributes", node, node.value)
        return _call("get_attribute", node, node.value, node.attr) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return _call("get_item", node, self.visit(node.value), self._index(node))
        node.value = self._place(node.value) if isinstance(node.ctx, ast.Store) else self.visit(node.value)
        node.slice = self.visit(node.slice)
        return node

    def _index(self, node: ast.Subscript) -> ast.expr:
        return ast.copy_location(ast.Subscript(_operator("INDEX"), self.visit(node.slice), ast.Load()), node)

    def _place(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            return _call("variable", node, thunk(node))
        if isinstance(node, ast.Attribute):
            return _call("attribute", node, self.visit(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            return _method(self._place(node.value), "item", self._index(node))
        return _call("temporary", node, self.visit(node))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target, operation, value = node.target, _ARITHMETIC[type(node.op)], self.visit(node.value)
        if isinstance(target, ast.Name):
            old = self.visit(ast.copy_location(ast.Name(target.id, ast.Load()), target))
            return ast.copy_location(ast.Assign([target], _call("arithmetic", node, operation, old, value, True)), node)
        if isinstance(target, ast.Attribute):
            update = _call("updating_attribute", node, self.visit(target.value), target.attr, operation)
        else:
            update = _method(self._place(target.value), "updating", self._index(target), ast.Constant(operation))
        return ast.copy_location(ast.Expr(ast.copy_location(ast.Call(update, [value], []), node)), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """An annotated name cannot be declared `nonlocal`."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _call("arithmetic", node, _ARITHMETIC[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return _call("not_", node, node.operand)
        return _call("unary", node, _UNARY[type(node.op)], node.operand)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *others, result = map(self.visit, node.values)
        for value in reversed(others):
            result = _call("and_" if isinstance(node.op, ast.And) else "or_", node, value, thunk(result))
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _call("choose", node, node.test, thunk(node.body), thunk(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        (name, right), *rest = zip((type(op).__name__ for op in node.ops), node.comparators)
        later = [ast.Tuple([ast.Constant(name), thunk(operand)], ast.Load()) for name, operand in rest]
        return _call("compare", node, node.left, name, right, *later)

    def visit_Call(self, node: ast.Call, operator: str = "call") -> ast.expr:
        if _is_operator(node.func) and node.func.attr == "matches":  # type: ignore[attr-defined]
            node.args = list(map(self.visit, node.args))
        if _is_operator(node.func):  # malt's: its arguments are checked by the operator, under a better name
            return node
        self.generic_visit(node)
        call = _call(operator, node, node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_For(self, node: ast.For) -> ast.stmt:
        items, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        node.iter = self._iterable(items)
        return node

    def _iterable(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Call) or getattr(node.func, "id", "") not in ("enumerate", "reversed", "zip"):
            return self.visit(node)
        call = _call("call_for_loop", node, node.func, *map(self._iterable, node.args))
        call.keywords = list(map(self.visit, node.keywords))
        return call

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """The last `if` may be known only at run time."""
        last = node.generators[-1]
        if not last.ifs:
            return self.generic_visit(node)  # type: ignore[return-value]
        test = last.ifs[0] if len(last.ifs) == 1 else ast.copy_location(ast.BoolOp(ast.And(), last.ifs), node)
        last.ifs = []
        self.generic_visit(node)
        node.elt = _call("kept", node.elt, thunk(self.visit(test)), thunk(node.elt))
        return _call("filtered", node, node)

    visit_GeneratorExp = visit_ListComp

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and _call("raised", node, node.exc)
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        """malt wraps a returned value in a `try` of its own, which only raises again."""
        caught = [handler for handler in node.handlers if not _only_raises(handler)]
        kinds = [copy.deepcopy(handler.type) or ast.Name("BaseException", ast.Load()) for handler in caught]
        self.generic_visit(node)
        if kinds:
            guard = _call("catching", node, thunk(ast.copy_location(ast.Tuple(kinds, ast.Load()), node)))
            node.body = [ast.copy_location(ast.With([ast.withitem(guard)], node.body), node)]
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return _call("text", node, self.generic_visit(node))  # type: ignore[arg-type]

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        node.value = _call("formatted", node.value, self.visit(node.value))
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(_call("let_refusal_through", node)), node))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.generic_visit(node)
        node.decorator_list = [_call("decorator", decorator, decorator) for decorator in node.decorator_list]
        return node
