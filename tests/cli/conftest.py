import json
import sys
from dataclasses import dataclass

import pytest

from barejax.cli import main


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def barejax(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder whose name has a space."""
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.delenv("BAREJAX_DEBUG", raising=False)

    def run(line, *words):
        capfd.readouterr()
        code = main([*line.split(), *map(str, words)])
        return Finished(code, *capfd.readouterr())

    return run
