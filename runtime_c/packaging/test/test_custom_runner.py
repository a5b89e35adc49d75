"""Asks the test firmware for its report, and reads lines such as `barejax: PASS name` until `barejax: END`."""

import contextlib
import os
import re
import runpy
import time
from collections.abc import Iterator
from pathlib import Path

import click
import serial
from platformio.public import TestCase, TestRunnerBase, TestStatus
from platformio.test.runners.readers.serial import SerialTestOutputReader

_LINE = re.compile(r"barejax: (BEGIN|PASS|FAIL|END) ?([^:\s]*):? ?(.*)")
_FAULT = b"\x7e\x01\x86"  # how the frame from barejax's fault handler begins


class CustomTestRunner(TestRunnerBase):
    def stage_testing(self) -> None:
        if self.options.without_testing:
            return
        click.secho("Testing...", bold=True)
        self._has_begun = False
        patience = float(os.environ.get("BAREJAX_TIMEOUT") or 60)
        with self._port() as name, serial.serial_for_url(name, self.get_test_speed(), timeout=0.3) as port:
            deadline, recent = time.monotonic() + patience, b""
            while not self.test_suite.is_finished():
                if time.monotonic() > deadline:
                    raise RuntimeError(f"the board on {name} reported no test for {patience:g} s")
                received, cases = port.read(port.in_waiting or 1), len(self.test_suite.cases)
                if not received and not self._has_begun:
                    port.write(b"?")
                if _FAULT in (recent := recent[-2:] + received):
                    raise RuntimeError("the firmware faulted; `barejax run` says where")
                self.on_testing_data_output(received)
                if len(self.test_suite.cases) > cases:
                    deadline = time.monotonic() + patience

    @contextlib.contextmanager
    def _port(self) -> Iterator[str]:
        options = self.project_config.items(env=self.test_suite.env_name, as_dict=True)
        if options.get("upload_protocol") != "qemu":
            yield SerialTestOutputReader(self).resolve_test_port()
            return
        virtual_board = runpy.run_path(str(Path(self.platform.get_dir(), "builder", "virtual_board.py")))
        build = Path(self.project_config.get("platformio", "build_dir"), self.test_suite.env_name)
        command = self.platform.board_config(options["board"]).get("debug.qemu")
        with virtual_board["running"](build / virtual_board["FLASH"], command) as name:
            yield name

    def on_testing_line_output(self, line: str) -> None:
        found = _LINE.search(line)
        verdict, name, detail = found.groups() if found else (None, "", "")
        self._has_begun |= verdict == "BEGIN"
        if not found or not self._has_begun:
            return
        if verdict == "END":
            # A line that was lost on the way must not pass for a success.
            if name != str(len(self.test_suite.cases)):
                raise RuntimeError(f"the board ran {name} tests, and {len(self.test_suite.cases)} reports arrived")
            self.test_suite.on_finish()
        elif verdict != "BEGIN":
            status = TestStatus.PASSED if verdict == "PASS" else TestStatus.FAILED
            self.test_suite.add_case(TestCase(name=name, status=status, message=detail or None, stdout=line))
            click.echo(f"{name}\t[{status.name}] {detail}")
