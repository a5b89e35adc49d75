"""Ending a program together with those that it started."""

import contextlib
import os
import signal
import subprocess
import sys


def kill_group(leader: int) -> None:
    """`leader` was started with `process_group=0` or `start_new_session=True`, which Windows does without."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
