"""What the scaling benchmark times, checked here without a clock."""

import os
import shutil
import subprocess
import sys

import barejax
from benchmarks.scaling import CASES
from benchmarks.works import ROOT


def test_a_scan_of_a_million_steps_is_no_more_code_than_one_of_ten():
    short, long = (barejax.compile(*CASES[f"scan of {n} steps"](), target="cortex-m4f") for n in ("10", "1,000,000"))
    assert len(long.stages["loops"].splitlines()) <= len(short.stages["loops"].splitlines())
    assert long.report.workspace_bytes == short.report.workspace_bytes


def test_another_process_in_another_folder_writes_the_same_bytes(tmp_path):
    outputs = []
    for seed, folder in enumerate([tmp_path / "here", tmp_path / "some where" / "else"]):
        folder.mkdir(parents=True)
        shutil.copy(ROOT / "examples" / "workloads" / "mfcc.py", folder)
        variables = {"PYTHONPATH": str(ROOT / "toolchain"), "PYTHONHASHSEED": str(seed), "BAREJAX_CACHE": "off"}
        command = [sys.executable, "-m", "barejax", "build", "mfcc.py:step", "--target=cortex-m4f", "--emit=llvm"]
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True, timeout=600)
        outputs.append({path.name: path.read_bytes() for path in (folder / "build").iterdir()})
    assert "firmware.elf" in outputs[0]
    assert [name for name in outputs[0] if outputs[0][name] != outputs[1][name]] == []
