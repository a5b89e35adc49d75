"""A replay as SVG: each result of the device over the samples, with the reference and the error."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

COLOURS = ("#3b7dd8", "#e08a1e", "#2a9d74", "#c65b9c", "#7a68c9", "#c9503c", "#4fb0cf", "#a3a029")

_WIDTH, _LEFT, _MARGIN = 900, 70, 12
_VALUES_HEIGHT, _ERROR_HEIGHT, _AXIS_HEIGHT = 180, 70, 20
_MOST_RESULTS = 16

Series = Mapping[str, Sequence[np.ndarray]]  # for each result, its value in each sample


def _table(samples: Sequence[np.ndarray]) -> np.ndarray:
    """A column for each line to draw. Larger results, such as blocks of sound, follow each other in one line."""
    parts = [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in samples]
    flat = [x.astype(float).reshape(-1) for x in parts]
    is_small = len(flat) > 1 and len({x.size for x in flat}) == 1 and flat[0].size <= len(COLOURS)
    return np.stack(flat) if is_small else np.concatenate(flat)[:, None]


def _path(values: np.ndarray, low: float, high: float, top: int, height: int) -> str:
    """No more than two points for each pixel, which keep the extremes. What is not finite leaves a gap."""
    pixels = _WIDTH - _LEFT
    places = np.linspace(_LEFT, _WIDTH, len(values)) if len(values) > 1 else np.array([_LEFT + pixels / 2])
    values = np.where(np.isfinite(values), values, np.nan)
    if len(values) > 2 * pixels:
        starts = np.arange(pixels) * len(values) // pixels
        extremes = [extreme.reduceat(values, starts) for extreme in (np.fmin, np.fmax)]
        places, values = places[starts].repeat(2), np.stack(extremes, 1).reshape(-1)
    heights = top + height * (1 - (values / 2 - low / 2) / (high / 2 - low / 2))
    starts_anew = np.isnan(np.concatenate([[np.nan], heights[:-1]]))
    points = zip(places, heights, starts_anew)
    return "".join(f"M{x:.1f} {y:.1f}h0" if new else f"L{x:.1f} {y:.1f}" for x, y, new in points if not np.isnan(y))


def _panel(tables: Mapping[str, np.ndarray], top: int, height: int) -> str:
    """`tables` go by their class in the style sheet."""
    finite = np.concatenate([table[np.isfinite(table)] for table in tables.values()] + [[0.0] * ("error" in tables)])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    levels = {low: top + height, high: top} if high > low else {low: top + height}
    high = high if high > low else low + max(abs(low), 1)
    shapes = [
        f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>'
        f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{level:.3g}</text>'
        for level, y in levels.items()
    ]
    for kind, table in tables.items():
        for values, colour in zip(table.T, COLOURS):
            shapes.append(f'<path class="{kind}" stroke="{colour}" d="{_path(values, low, high, top, height)}"/>')
    return "".join(shapes)


def _chart(name: str, found: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> str:
    ours, bottom = _table(found), _MARGIN + _VALUES_HEIGHT
    theirs = _table(wanted) if wanted else None
    if theirs is None or theirs.shape != ours.shape:
        body = _panel({"device": ours}, _MARGIN, _VALUES_HEIGHT)
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.abs(ours - theirs)
        top, bottom = bottom + 3 * _MARGIN, bottom + 3 * _MARGIN + _ERROR_HEIGHT
        body = _panel({"reference": theirs, "device": ours}, _MARGIN, _VALUES_HEIGHT)
        body += f'<text x="{_LEFT}" y="{top - 6}">error</text>' + _panel({"error": error}, top, _ERROR_HEIGHT)
    unit, last = ("sample", len(found) - 1) if len(found) > 1 else ("element", len(ours) - 1)
    floor = bottom + _AXIS_HEIGHT
    body += f'<text x="{_LEFT}" y="{floor - 4}">{unit} 0</text>'
    body += f'<text x="{_WIDTH}" y="{floor - 4}" text-anchor="end">{unit} {last:,}</text>'
    keys = [
        f'<span><span class="key" style="background:{c}"></span>{i}</span>' for i, c in zip(range(len(ours.T)), COLOURS)
    ]
    legend = f'<p class="legend">Elements: {" ".join(keys)}</p>' * (len(keys) > 1)
    chart = f'<svg viewBox="0 0 {_WIDTH} {floor}" role="img" aria-label="{escape(name)} by {unit}">{body}</svg>'
    return f'<h3>{escape(name)}</h3>{legend}<div class="scroll">{chart}</div>'


def replay_section(verdict: str, found: Series, wanted: Series) -> str:
    names = [name for name, samples in found.items() if any(sample.size for sample in samples)]
    charts = "".join(_chart(name, found[name], wanted.get(name, ())) for name in names[:_MOST_RESULTS])
    key = "Thin lines are the device's results" + (", and broad pale ones the reference." if wanted else ".")
    rest = f" Only the first {_MOST_RESULTS} of {len(names)} results are drawn." * (len(names) > _MOST_RESULTS)
    return f'<h2>Results over the samples</h2><pre>{escape(verdict)}</pre><p class="quiet">{key}{rest}</p>{charts}'
