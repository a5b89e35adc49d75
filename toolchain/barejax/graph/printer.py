"""A graph as text, for people and for tests."""

from collections.abc import Iterator, Sequence

from barejax.graph.ir import Node, Region, Value

_MOST_NUMBERS = 8


def print_graph(region: Region) -> str:
    """After fusion, each node that is stored ends with the number of its step."""
    return "\n".join(_Printer().region(region, ""))


def _type(value: Value) -> str:
    return f"{value.dtype.name}[{','.join(map(str, value.shape))}]"


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}

    def region(self, region: Region, indent: str) -> Iterator[str]:
        yield f"{indent}({', '.join(f'{self._name(x)}: {_type(x)}' for x in region.arguments)}) {{"
        steps = {root: (i, step) for i, step in enumerate(region.steps or ()) for root in step.roots}
        for node in region.nodes:
            i, step = steps.get(node, (0, None))
            yield f"{indent}  {self._node(node)}" + (f"  # step {i}{', straight' * step.straight}" if step else "")
            for inner in node.regions:
                yield from self.region(inner, indent + "    ")
        yield f"{indent}  return {self._list(region.results)}"
        yield f"{indent}}}"

    def _node(self, node: Node) -> str:
        attributes = [f"{name}={value}" for name, value in node.attributes.items() if _is_short(value)]
        words = [self._list(node.results), "=", node.op, self._list(node.operands), *attributes]
        return " ".join([*filter(None, words), ":", ", ".join(map(_type, node.results))])

    def _list(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _name(self, value: Value) -> str:
        if value.constant is None:
            return self._names.setdefault(value, f"%{len(self._names)}")
        if value.uniform is not None:
            return str(value.uniform)
        return str(value.constant.tolist()) if value.constant.size <= _MOST_NUMBERS else f"constant<{_type(value)}>"


def _is_short(attribute: object) -> bool:
    return isinstance(attribute, bool | int | float | str | tuple)
