"""Parse LLVM IR as LLVM prints it. llvmlite's API hides predicates, GEP types and initialisers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from barejax.backends.c.ir import Block, Function, Module, Value, constant, unsupported
from barejax.backends.c.tokens import ZERO_WORDS, Tokens, scalar_number, unescape
from barejax.locations import Location

_CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "bitcast"}
_HINTS = ("lifetime.", "assume", "experimental.noalias", "dbg.", "donothing", "sideeffect")
_TYPE_SUFFIXES = re.compile(r"(\.([ifp]\d+))+$")
_ATTACHMENTS = re.compile(r"(, ![\w.]+ !\d+)+$")
_LABEL = re.compile(r'("[^"]*"|[-\w.$]+):')


def parse(text: str, source_files: Sequence[str] = ()) -> Module:
    lines = text.split("\n")
    named_types = dict(re.findall(r"^(%\S+) = type (.*)$", text, re.MULTILINE))
    locations = _Locations(text, source_files)
    module = Module()
    for line in lines:
        if line.startswith("@") and not line.startswith("@llvm."):
            table = _global(Tokens(line, named_types))
            module.constants[table.name] = table
    remaining = iter(lines)
    for line in remaining:
        if line.startswith(("define ", "declare ")) and "@llvm." not in line:
            function = _FunctionParser(module, named_types, locations).parse(line, remaining)
            module.functions[function.name] = function
    return module


def _symbol(word: str) -> str:
    return word[1:].strip('"')


def _global(tokens: Tokens) -> Value:
    name = _symbol(tokens.take())
    flags = tokens.flags()
    if "constant" not in flags or "external" in flags:
        raise unsupported(f"the global variable {name}")
    type_ = tokens.type()
    return Value("global", "ptr", number=type_.size, name=name, element=type_.innermost, data=tokens.initialiser(type_))


class _Locations:
    """Resolves `!dbg` attachments to lines of the user's source."""

    def __init__(self, text: str, source_files: Sequence[str]) -> None:
        # The line tables have only a file's name. Where two files share one, neither can be quoted.
        names = [Path(path).name for path in source_files]
        self._paths = {name: path if names.count(name) == 1 else f"?/{name}" for name, path in zip(names, source_files)}
        self._nodes = dict(re.findall(r"^(!\d+) = (.*)$", text, re.MULTILINE))
        self._known: dict[str, Location | None] = {}

    def _field(self, node: str, name: str) -> str:
        match = re.search(rf'\b{name}: ("[^"]*"|[!\w]+)', self._nodes.get(node, ""))
        return match[1] if match else ""

    def _resolve(self, node: str) -> Location | None:
        file = self._field(self._field(node, "scope"), "file")
        name = unescape(self._field(file, "filename")[1:-1]).decode(errors="replace")
        line = int(self._field(node, "line") or 0)
        if line and name in self._paths:
            return Location(self._paths[name], line)
        caller = self._field(node, "inlinedAt")
        return self._resolve(caller) if caller else None

    def of(self, line: str) -> Location | None:
        match = re.search(r"!dbg (!\d+)", line)
        if match and match[1] not in self._known:
            self._known[match[1]] = self._resolve(match[1])
        return self._known[match[1]] if match else None


class _FunctionParser:
    def __init__(self, module: Module, named_types: dict[str, str], locations: _Locations) -> None:
        self._module, self._named_types, self._locations = module, named_types, locations
        # A name may be used before its line, which then fills the object in.
        self._values: dict[str, Value] = defaultdict(lambda: Value("", ""))
        self._blocks: dict[str, Block] = defaultdict(Block)
        self._readers: dict[str, Callable[[Value, Tokens], None]] = {
            "alloca": self._alloca,
            "br": self._branch,
            "call": self._call,
            "extractvalue": self._extract,
            "getelementptr": self._element_pointer,
            "load": self._load,
            "phi": self._phi,
            "ret": self._return,
            "select": self._select,
            "store": self._store,
            "unreachable": lambda value, tokens: None,
            **dict.fromkeys(_CASTS, self._cast),
            **dict.fromkeys(("icmp", "fcmp"), self._compare),
            **dict.fromkeys(("fneg", "freeze", "fadd", "fsub", "fmul", "fdiv"), self._arithmetic),
            **dict.fromkeys(("add", "sub", "mul", "sdiv", "udiv", "srem", "urem"), self._arithmetic),
            **dict.fromkeys(("shl", "lshr", "ashr", "and", "or", "xor"), self._arithmetic),
        }

    def parse(self, heading: str, lines: Iterator[str]) -> Function:
        tokens = Tokens(heading, self._named_types)
        tokens.flags()
        result = tokens.type().name
        function = Function(_symbol(tokens.take()), result, [])
        tokens.accept("(")
        numbered = 0
        while not tokens.accept(")"):
            tokens.accept(",")
            type_, name = tokens.type().name, ""
            while tokens.peek() not in ",)":
                name = tokens.skip_attribute()
            numbered += name[1:].isdigit()
            function.arguments.append(Value("argument", type_))
            self._values[name] = function.arguments[-1]
        if heading.startswith("define"):
            self._body(function, lines, entry=f"%{numbered}")
        return function

    def _body(self, function: Function, lines: Iterator[str], entry: str) -> None:
        while (line := next(lines)) != "}":
            if label := _LABEL.match(line):
                function.blocks.append(self._blocks[f"%{label[1]}"])
            elif line.strip() and not line.lstrip().startswith(("#", ";")):
                if not function.blocks:
                    function.blocks.append(self._blocks[entry])
                value = self._instruction(line)
                if not value.opcode.startswith(_HINTS):
                    function.blocks[-1].add(value)

    def _instruction(self, line: str) -> Value:
        tokens = Tokens(_ATTACHMENTS.sub("", line), self._named_types)
        value = self._values[tokens.take()] if tokens.peek().startswith("%") else Value("", "void")
        tokens.accept("=")
        for prefix in ("tail", "musttail", "notail"):
            tokens.accept(prefix)
        value.opcode, value.location = tokens.take(), self._locations.of(line)
        if value.opcode not in self._readers:
            raise unsupported(f"the LLVM instruction '{value.opcode}'", value.location)
        if value.opcode != "unreachable" and tokens.peek() != "label":
            flags = tokens.flags()
            value.flags, value.name = frozenset(flags), flags[-1] if flags else ""
        self._readers[value.opcode](value, tokens)
        return value

    def _operand(self, type_: str, tokens: Tokens) -> Value:
        while tokens.peek()[0].isalpha() and tokens.peek() not in {*ZERO_WORDS, "true", "getelementptr"}:
            if tokens.skip_attribute() in ("ptrtoint", "inttoptr"):
                raise unsupported("a cast between a pointer and an integer")
        word = tokens.take()
        if word.startswith("%"):
            return self._values[word]
        if word.startswith("@"):
            if _symbol(word) not in self._module.constants:
                raise unsupported(f"the address of the function {_symbol(word)}")
            return self._module.constants[_symbol(word)]
        if word == "getelementptr":
            pointer = Value(word, "ptr", flags=frozenset(iter(tokens.take, "(")))
            self._element_pointer(pointer, tokens)
            tokens.accept(")")
            return pointer
        return constant(type_, scalar_number(type_, word))

    def _typed(self, tokens: Tokens) -> tuple[str, Value]:
        tokens.accept(",")
        type_ = tokens.type().name
        return type_, self._operand(type_, tokens)

    def _arithmetic(self, value: Value, tokens: Tokens) -> None:
        value.type, first = self._typed(tokens)
        value.operands = [first, self._operand(value.type, tokens)] if tokens.accept(",") else [first]

    def _compare(self, value: Value, tokens: Tokens) -> None:
        self._arithmetic(value, tokens)
        value.type = "i1"

    def _cast(self, value: Value, tokens: Tokens) -> None:
        value.operands = [self._typed(tokens)[1]]
        tokens.accept("to")
        value.type = tokens.type().name

    def _select(self, value: Value, tokens: Tokens) -> None:
        (_, condition), (value.type, chosen), (_, other) = (self._typed(tokens) for _ in range(3))
        value.operands = [condition, chosen, other]

    def _phi(self, value: Value, tokens: Tokens) -> None:
        value.type = tokens.type().name
        while tokens.accept("["):
            value.operands.append(self._operand(value.type, tokens))
            tokens.accept(",")
            value.blocks.append(self._blocks[tokens.take()])
            tokens.accept("]")
            tokens.accept(",")

    def _branch(self, value: Value, tokens: Tokens) -> None:
        if tokens.peek() != "label":
            value.operands = [self._typed(tokens)[1]]
        while tokens.peek():
            if tokens.take() == "label":
                value.blocks.append(self._blocks[tokens.take()])

    def _return(self, value: Value, tokens: Tokens) -> None:
        value.operands = [] if tokens.accept("void") else [self._typed(tokens)[1]]

    def _alignment(self, value: Value, tokens: Tokens) -> None:
        tokens.accept(",")
        value.alignment = int(tokens.take()) if tokens.accept("align") else 1

    def _alloca(self, value: Value, tokens: Tokens) -> None:
        type_ = tokens.type()
        count = self._typed(tokens)[1] if tokens.accept(",") and tokens.peek() != "align" else constant("i32", 1)
        if not count.is_constant:
            raise unsupported("an array whose size is known only at run time", value.location)
        value.type, value.element, value.number = "ptr", type_.innermost, type_.size * count.number

    def _load(self, value: Value, tokens: Tokens) -> None:
        value.type = tokens.type().name
        value.operands = [self._typed(tokens)[1]]
        self._alignment(value, tokens)

    def _store(self, value: Value, tokens: Tokens) -> None:
        stored, pointer = self._typed(tokens)[1], self._typed(tokens)[1]
        value.operands = [pointer, stored]
        self._alignment(value, tokens)

    def _element_pointer(self, value: Value, tokens: Tokens) -> None:
        type_ = tokens.type()
        value.type, value.operands = "ptr", [self._typed(tokens)[1]]
        outermost = True
        while tokens.peek() == ",":
            index = self._typed(tokens)[1]
            if not outermost and type_.name == "struct":
                value.number += type_.offsets[index.number]
                type_ = type_.members[index.number]
                continue
            type_, outermost = type_ if outermost else type_.members[0], False
            value.operands.append(index)
            value.strides += (type_.size,)

    def _extract(self, value: Value, tokens: Tokens) -> None:
        type_ = tokens.type()
        value.operands = [self._operand("struct", tokens)]
        tokens.accept(",")
        value.number = int(tokens.take())
        value.type = type_.members[value.number].name

    def _call(self, value: Value, tokens: Tokens) -> None:
        value.type = tokens.type().name
        callee = tokens.take()
        if not callee.startswith("@"):
            raise unsupported("inline assembly or a call through a pointer", value.location)
        value.name = _symbol(callee)
        if value.name.startswith("llvm."):
            value.opcode = _TYPE_SUFFIXES.sub("", value.name.removeprefix("llvm."))
        tokens.accept("(")
        while not value.opcode.startswith(_HINTS) and not tokens.accept(")"):
            value.operands.append(self._typed(tokens)[1])
