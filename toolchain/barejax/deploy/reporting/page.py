"""The report as HTML that needs no other file and no script: a page of its own, or a cell of a notebook."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from barejax import __version__
from barejax.deploy.library import Report
from barejax.deploy.library.c_header import c_type, leaf_role
from barejax.deploy.reporting.descriptions import describer
from barejax.deploy.reporting.plots import COLOURS
from barejax.deploy.reporting.profile import Profile
from barejax.locations import Location
from barejax.support.artifacts import Library, Placement
from barejax.support.names import struct_name
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of

_OTHER_COLOUR = "#999"
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 900, 280, 70, 10, 30
_MOST_BUFFERS = 2000


def _number(value: int) -> str:
    return f'<td class="number">{value:,}</td>'


def _where(location: Location | None) -> str:
    return escape(str(location or "no source line"))


def _key(colour: str) -> str:
    return f'<span class="key" style="background:{colour}"></span>'


def _bar(parts: Iterable[tuple[float, str]]) -> str:
    spans = "".join(f'<span style="width:{share:.2%};background:{colour}"></span>' for share, colour in parts if share)
    return f'<div class="bar">{spans}</div>'


def _table(headings: Sequence[str], numeric: Sequence[str], rows: Iterable[str]) -> str:
    cells = "".join(f'<th class="number">{h}</th>' if h in numeric else f"<th>{h}</th>" for h in headings)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{cells}</tr>{body}</table></div>'


def _memory(name: str, parts: dict[str, int], size: int | None) -> str:
    used = sum(parts.values())
    share = f" of {size:,} ({used / size:.1%})" if size else ""
    legend = " ".join(f"<span>{_key(c)}{part} {count:,}</span>" for (part, count), c in zip(parts.items(), COLOURS))
    bar = _bar((count / (size or used or 1), colour) for count, colour in zip(parts.values(), COLOURS))
    return f'<h2>{name}: {used:,} bytes{share}</h2>{bar}<p class="legend">{legend}</p>'


def _buffer_chart(placements: Sequence[Placement], workspace: int, colours: dict[Location | None, str]) -> str:
    # Steps in which no buffer starts or ends would only stretch the picture.
    events = sorted({step for p in placements for step in (p.first, p.last + 1)})
    column = {step: number for number, step in enumerate(events)}
    floor = _HEIGHT - _BOTTOM
    step, byte = (_WIDTH - _LEFT) / (len(events) - 1), (floor - _TOP) / workspace
    shapes = []
    for offset in sorted({workspace * quarter // 4 for quarter in range(5)}):
        y = floor - offset * byte
        shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>')
        shapes.append(f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{offset:,}</text>')
    for p in sorted(placements, key=lambda p: -p.nbytes)[:_MOST_BUFFERS]:
        shapes.append(
            f'<rect x="{_LEFT + column[p.first] * step:.1f}" y="{floor - (p.offset + p.nbytes) * byte:.1f}" '
            f'width="{(column[p.last + 1] - column[p.first]) * step:.1f}" height="{max(p.nbytes * byte, 1.5):.1f}" '
            f'fill="{colours.get(p.location, _OTHER_COLOUR)}" fill-opacity=".85">'
            f"<title>{p.nbytes:,} bytes at offset {p.offset:,}, {_where(p.location)}</title></rect>"
        )
    shapes.append(f'<text x="{_LEFT}" y="{_HEIGHT - 10}">call</text>')
    shapes.append(f'<text x="{_WIDTH}" y="{_HEIGHT - 10}" text-anchor="end">return</text>')
    label = "The buffers of the workspace over time"
    chart = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(shapes)}</svg>'
    return f'<div class="scroll">{chart}</div>'


def _buffers(library: Library) -> str:
    placements = [placement for placement in library.lowered.placements if placement.nbytes]
    if not placements:
        return "<h2>Buffers over time</h2><p>None: the program works in registers and in its arguments.</p>"
    sizes: dict[Location | None, list[int]] = defaultdict(list)
    for placement in placements:
        sizes[placement.location].append(placement.nbytes)
    describe = describer()
    colours = dict(zip(sorted(sizes, key=lambda location: -max(sizes[location])), COLOURS))
    rows = [
        f"<td>{_key(colour)}{_where(location)}</td>{_number(max(sizes[location]))}"
        f"{_number(len(sizes[location]))}<td><code>{escape(describe(location))}</code></td>"
        for location, colour in colours.items()
    ]
    return (
        '<h2>Buffers over time</h2><p class="quiet">Each block is a buffer: its place in the workspace in bytes, '
        "and the steps during which it is live. Blocks overlap where a result replaces its input as it goes.</p>"
        + _buffer_chart(placements, library.workspace_bytes, colours)
        + _table(["Where", "Largest", "Buffers", "Source"], ["Largest", "Buffers"], rows)
    )


def _instructions(profile: Profile) -> str:
    numeric = ["Share", "Instructions", *(["Cycles"] if profile.cycles else [])]
    rows = [
        f"<td>{escape(row.where)}</td><td>{_bar([(profile.share(row), COLOURS[0])])}</td>"
        f'<td class="number">{profile.share(row):.1%}</td>{_number(row.instructions)}'
        f"{_number(row.cycles) if row.cycles else ''}<td><code>{escape(row.text)}</code></td>"
        for row in profile.rows
    ]
    return (
        f"<h2>Instructions by source line</h2><p>{profile.summary()}</p>"
        '<p class="quiet">One call, counted in QEMU. This is not a measurement of silicon.</p>'
        + _table(["Where", "", *numeric, "Source"], numeric, rows)
    )


def _leaves(title: str, leaves: Sequence[Leaf], names: Iterable[str], signature: Signature) -> str:
    rows = [
        f"<td>{escape(name)}</td><td>{leaf_role(leaf, signature)}</td><td>{escape(leaf.type_text)}</td>"
        f"<td>{c_type(leaf.dtype)}</td>{_number(leaf.nbytes)}"
        for leaf, name in zip(leaves, names)
    ]
    return f"<h2>{title}</h2>" + _table(["Name", "Role", "Type", "In C", "Bytes"], ["Bytes"], rows) if rows else ""


def _parameters(library: Library) -> str:
    signature, tables = library.signature, []
    if signature.methods:
        members = (place.member for place in struct_of(signature.states).places)
        tables.append(_leaves(f"Fields of {struct_name(signature.name)}", signature.states, members, signature))
    for entry in signature.entries:
        leaves = entry.arguments + entry.outputs
        tables.append(_leaves(f"Parameters of {entry.symbol}", leaves, (leaf.name for leaf in leaves), entry))
    return "".join(tables)


def fragment(library: Library, *profiles: Profile, replay: str = "") -> str:
    """The report, with styles that reach nothing outside it. `replay` is a section of plots."""
    report = Report.of(library)
    style = resources.files("barejax.deploy.reporting").joinpath("page.css").read_text()
    sections = [f'<h1>{escape(report.title)}</h1><p class="quiet">barejax {__version__}</p>']
    sections.append(replay)
    if report.hardware:
        sections.append(f"<pre>{escape(str(report.hardware))}</pre>")
    else:
        ram = {
            "workspace": report.workspace_bytes,
            "stack bound": report.stack_bytes,
            "arguments": report.argument_bytes,
        }
        sections.append(_memory("Flash", {"code and constants": report.flash_bytes}, report.board_flash_bytes))
        sections += [_memory("RAM", ram, report.board_ram_bytes), _buffers(library)]
    sections += [*map(_instructions, profiles), _parameters(library)]
    return f'<style>{style}</style><div class="barejax">{"".join(sections)}</div>'


def page(library: Library, *profiles: Profile, replay: str = "") -> str:
    return (
        '<!doctype html>\n<html lang="en" style="color-scheme:light dark"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(Report.of(library).title)}</title></head>\n"
        f"<body>{fragment(library, *profiles, replay=replay)}</body></html>\n"
    )
