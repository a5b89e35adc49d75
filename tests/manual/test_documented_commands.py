"""The manual's commands, run page by page in a fresh folder that holds a copy of examples/.

A command runs if it works on examples/ or on what earlier ones left in build/, and needs neither hardware, a vendor's
tool nor the network. Any other `barejax` command must at least parse. An `output` block must appear in what the
commands before it printed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from barejax import cli
from tests.manual.pages import PAGES, ROOT, blocks

RUNS_ANYWHERE = re.compile(r"(^|[ =])(examples|build)/|^barejax (targets|boards|doctor)")
NEEDS_MORE = re.compile(r"\b(pip|uv|apt|apt-get|pio|vitis\S*|benchmarks|cd)\s|barejax flash|--port|--synthesize")


def steps(page):
    """Each is ("sh", a command) or ("output", text)."""
    for kind, text in blocks(page, "sh", "bash", "output"):
        if kind == "output":
            yield kind, text
        else:
            commands = re.split(r"\n| && ", text.replace("\\\n", ""))
            yield from (("sh", command.strip()) for command in commands if shlex.split(command, comments=True))


def run(command):
    words = shlex.split(command, comments=True)
    is_barejax = Path(words[0]).name == "barejax"
    if not RUNS_ANYWHERE.search(command) or NEEDS_MORE.search(command):
        if is_barejax and "--help" not in words:
            cli.parser().parse_args(words[1:])
    elif is_barejax and not {"|", ">"} & set(words):
        assert cli.main(words[1:]) == 0, command
    elif not (shutil.which(words[0]) or Path(words[0]).exists() or "=" in words[0]):
        pytest.skip(f"{words[0]} is not installed")
    else:
        subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, check=True, timeout=900)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "toolchain"))


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.stem)
def test_the_commands_of_a_page_work(page, checkout, capfd):
    if "Flax" in page.read_text().partition("\n")[0]:
        pytest.importorskip("flax")
    for kind, text in steps(page):
        if kind == "sh":
            run(text)
        else:
            assert text in "".join(capfd.readouterr())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("command", ["build", "run"])
def test_the_page_on_the_command_line_names_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    flags = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    assert len(flags) > 20 and flags <= set(re.findall("--[a-z-]+", (ROOT / "docs" / "cli.md").read_text()))
