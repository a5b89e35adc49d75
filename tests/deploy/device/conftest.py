import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def pio(tmp_path_factory):
    environment = os.environ | {
        "PLATFORMIO_CORE_DIR": str(tmp_path_factory.mktemp("platformio")),
        "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
        "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    }

    def run(folder, *words, fails=False):
        command = [sys.executable, "-m", "platformio", *words]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
