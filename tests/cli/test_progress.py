import io
import threading

import pytest

from barejax.cli import progress


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_what_it_is_doing(is_terminal, monkeypatch):
    shown = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def flush(self):
            shown.set()

    monkeypatch.setattr("sys.stderr", stream := Stream())
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    with progress.progress("Compiling"):
        assert shown.wait(60)
    assert "Compiling... " in stream.getvalue()
    assert stream.getvalue().endswith("\r\x1b[K" if is_terminal else " s\n")
