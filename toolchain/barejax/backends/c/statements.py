"""C statements as a tree, the placing of declarations in it, and its text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from barejax.backends.c import flow
from barejax.backends.c.expressions import Expression
from barejax.deploy.library.c_header import comment_text
from barejax.locations import Location

_INDENT = "    "
_IDENTIFIER = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
_LONGEST_QUOTE = 80


@dataclass(eq=False)
class Line:
    """A simple statement, without its semicolon. `declares` is the type, where it declares what it assigns."""

    text: str
    target: str = ""
    declares: str = ""
    location: Location | None = None

    @property
    def leaves(self) -> bool:
        return self.text == "break" or self.text.split(" ")[0] == "return"


@dataclass(eq=False)
class If:
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    heading: str  # "for (...)" or "while (...)"
    body: list[Statement]
    source: flow.Loop | None = None
    label: str = ""
    pragmas: list[str] = field(default_factory=list)
    note: str = ""

    @property
    def location(self) -> Location | None:
        return self.source.location if self.source else None


Statement = Line | If | Loop


def identifiers(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(text))


def assignment(target: str, value: Expression, location: Location | None = None) -> Line:
    return Line(f"{target} = {value.text}", target, location=location)


def _parts(statement: Statement) -> tuple[str, list[list[Statement]]]:
    if isinstance(statement, If):
        return statement.condition.text, [statement.then, statement.otherwise]
    return (statement.heading, [statement.body]) if isinstance(statement, Loop) else (statement.text, [])


def blocks_of(statement: Statement) -> list[list[Statement]]:
    return _parts(statement)[1]


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def mentioned(body: list[Statement]) -> set[str]:
    return {name for statement in walk(body) for name in identifiers(_parts(statement)[0])}


def declare(body: list[Statement], variables: Mapping[str, str]) -> None:
    """Declare each variable in the innermost block that holds all its uses, just before the first of them."""
    Path = tuple[tuple[list[Statement], Statement], ...]
    homes: dict[str, Path] = {}

    def visit(block: list[Statement], outer: Path) -> None:
        for statement in block:
            path, (text, inner_blocks) = (*outer, (block, statement)), _parts(statement)
            for name in sorted(identifiers(text)):
                if name in variables:
                    first = homes.get(name, path)
                    homes[name] = first[: sum(a is b for (a, _), (b, _) in zip(first, path))]
            for inner in inner_blocks:
                visit(inner, path)

    visit(body, ())
    before: dict[Statement, list[Statement]] = {}
    for name, path in homes.items():
        first = path[-1][1]
        if isinstance(first, Line) and first.target == name:
            first.declares = variables[name]
        else:
            zero = "false" if variables[name] == "bool" else "0"
            before.setdefault(first, []).append(Line(f"{name} = {zero}", name, variables[name]))
    for block in {id(path[-1][0]): path[-1][0] for path in homes.values()}.values():
        block[:] = [line for statement in block for line in (*before.get(statement, ()), statement)]


def source_comment(location: Location) -> str:
    quote = location.text if len(location.text) <= _LONGEST_QUOTE else location.text[: _LONGEST_QUOTE - 3] + "..."
    return f"/* {comment_text(f'{location}: {quote}' if quote else str(location))} */"


def render(body: list[Statement], depth: int = 1, announced: Location | None = None) -> Iterator[str]:
    """The lines of C. A comment names the Python line of each loop, and of each run of outermost statements."""
    indent = _INDENT * depth
    for statement in body:
        location = None if isinstance(statement, If) else statement.location
        if location and location != announced and (depth == 1 or isinstance(statement, Loop)):
            yield from [""] * (depth == 1) + [indent + source_comment(location)]
            announced = location
        if isinstance(statement, Line):
            yield f"{indent}{statement.declares}{' ' * bool(statement.declares)}{statement.text};"
        elif isinstance(statement, Loop):
            note = f" /* {statement.note} */" if statement.note else ""
            yield f"{indent}{statement.label}{': ' * bool(statement.label)}{statement.heading} {{{note}"
            yield from (f"#pragma HLS {pragma}" for pragma in statement.pragmas)
            yield from render(statement.body, depth + 1, announced)
            yield indent + "}"
        else:
            yield f"{indent}if ({statement.condition.text}) {{"
            yield from render(statement.then, depth + 1, announced)
            if statement.otherwise:
                yield indent + "} else {"
                yield from render(statement.otherwise, depth + 1, announced)
            yield indent + "}"
