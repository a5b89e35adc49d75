"""Prints the manual's table of what takes run-time values."""

from collections import defaultdict
from collections.abc import Iterable

from barejax.frontends.numpy import methods, rotation, table


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith(("_", "tree_")) and name != "of"]


def supported() -> str:
    groups: dict[str, list[str]] = defaultdict(list)
    for module in table.MODULES:
        for full_name, _ in table.entries(module).values():
            home, _, name = full_name.rpartition(".")
            groups[f"`{home}`"].append(name)
    groups["Arrays and numbers"] = [*methods.METHODS, *methods.PROPERTIES, "shape"]
    groups["`Rotation`"] = _public(vars(rotation.Rotation))
    rows = [f"| {group} | {', '.join(f'`{name}`' for name in sorted(names))} |" for group, names in groups.items()]
    return "\n".join(["| Where | What |", "|---|---|", *rows])


if __name__ == "__main__":
    print(supported())
