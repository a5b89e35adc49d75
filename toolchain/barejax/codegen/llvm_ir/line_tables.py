"""The metadata from which LLVM writes line tables."""

import re

from jaxlib.mlir import ir

_INNERMOST = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')


class Metadata:
    def __init__(self) -> None:
        self._nodes: list[str] = []
        self._known: dict[str, str] = {}
        self._locations: dict[tuple[ir.Attribute, str, bool], str] = {}
        self._file = self.file("barejax")
        self._unit = self.node(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {self._file}, isOptimized: true,"
            " emissionKind: LineTablesOnly)"
        )
        self._version = self.node('!{i32 2, !"Debug Info Version", i32 3}')

    def node(self, text: str) -> str:
        if text not in self._known:
            self._known[text] = f"!{len(self._nodes)}"
            self._nodes.append(text)
        return self._known[text]

    def file(self, name: str) -> str:
        return self.node(f'!DIFile(filename: "{name}", directory: "")')

    def subprogram(self, name: str) -> str:
        type_ = self.node("!DISubroutineType(types: !{})")
        return self.node(
            f"distinct !DISubprogram(name: {name}, scope: {self._file}, file: {self._file}, type: {type_},"
            f" spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {self._unit})"
        )

    def location(self, location: ir.Location, subprogram: str, with_mark: bool = False) -> str:
        key = location.attr, subprogram, with_mark
        if (node := self._locations.get(key)) is None:
            node = self._locations[key] = self._location(str(location), subprogram, with_mark)
        return node

    def _location(self, text: str, subprogram: str, with_mark: bool) -> str:
        """Line 0 stands for none. So does a place in the MLIR itself, which the parser calls "-"."""
        found, line, scope = _INNERMOST.search(text), "0", subprogram
        if found and found[2] != "0" and found[1] != "-":
            file, line = self.file(found[1]), found[2]
            scope = self.node(f"!DILexicalBlockFile(scope: {subprogram}, file: {file}, discriminator: 0)")
        column = f" column: {found[3]}," if with_mark and found and "0" not in (line, found[3]) else ""
        return self.node(f"!DILocation(line: {line},{column} scope: {scope})")

    def lines(self) -> list[str]:
        named = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{self._version}}}"]
        return named + [f"!{i} = {text}" for i, text in enumerate(self._nodes)]
