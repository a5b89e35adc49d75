"""Counts and sizes repeat exactly, so one that has grown is a fault of the change and not of the machine."""

from typing import Any

ALLOWED_GROWTH = 0.02
_GATED = ("cost", "flash", "ram")


def regressions(works: dict[str, Any], recorded: dict[str, Any]) -> list[str]:
    """Both map a work and a target to its figures."""
    found = []
    for name, targets in works.items():
        for target, figures in targets.items():
            before = recorded.get(name, {}).get(target)
            if not before:
                found.append(f"{name} on {target} has no recorded figures")
                continue
            for key in _GATED:
                if figures[key] > before[key] * (1 + ALLOWED_GROWTH):
                    growth = figures[key] / before[key] - 1
                    found.append(
                        f"{name} on {target}: {key} rose from {before[key]:,} to {figures[key]:,} ({growth:+.1%})"
                    )
    return found
