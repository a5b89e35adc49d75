"""Imports go one way down the pipeline. The layers are in pyproject.toml."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
pytest.importorskip("importlinter", reason="barejax-core is tested without import-linter")


def lint(sources):
    command = [Path(sys.executable).parent / "lint-imports", "--no-cache", "--config", ROOT / "pyproject.toml"]
    return subprocess.run(command, cwd=sources, capture_output=True, text=True, timeout=120)


def test_imports_go_one_way():
    done = lint(ROOT / "toolchain")
    assert done.returncode == 0, done.stdout


def test_an_import_of_a_later_stage_is_found(tmp_path):
    shutil.copytree(ROOT / "toolchain" / "barejax", tmp_path / "barejax", ignore=shutil.ignore_patterns("*.pyc"))
    (tmp_path / "barejax" / "graph" / "upward.py").write_text("def late():\n    import barejax.codegen.llvm\n")
    done = lint(tmp_path)
    assert done.returncode and "barejax.graph.upward -> barejax.codegen.llvm" in done.stdout
