"""Tell the user, on standard error, what is going on."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 10  # between lines, where nothing can be redrawn
_CLEAR_LINE = "\r\x1b[K"


def remark(kind: str, message: object) -> None:
    """Print an error, a warning or a note."""
    print(f"{_CLEAR_LINE * sys.stderr.isatty()}{kind}: {message}", file=sys.stderr, flush=True)


class Progress:
    def __init__(self, activity: str) -> None:
        self.activity = activity  # may be changed while the work goes on


@contextlib.contextmanager
def progress(activity: str) -> Iterator[Progress]:
    """Show `activity` and the time that it has taken. Quick work shows nothing."""
    state, done, started = Progress(activity), threading.Event(), time.monotonic()
    is_terminal = sys.stderr.isatty()

    def show() -> None:
        while not done.wait(_REDRAW_SECONDS if is_terminal else _LOG_SECONDS):
            line = f"{state.activity}... {time.monotonic() - started:.0f} s"
            print(_CLEAR_LINE + line if is_terminal else line + "\n", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield state
    finally:
        done.set()
        thread.join()
        print(_CLEAR_LINE * is_terminal, end="", file=sys.stderr, flush=True)
