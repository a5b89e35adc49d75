"""The pages of the manual, and their blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *kinds):
    """The kind and the text of each fenced block of these kinds."""
    return re.findall(rf"^```({'|'.join(kinds)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
