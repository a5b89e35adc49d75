"""End the command on Ctrl-C or SIGTERM, wherever it is."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from barejax.cli.progress import remark

INTERRUPTED = 130
_STOPS = (signal.SIGINT, signal.SIGTERM)
_PATIENCE_SECONDS = 5


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Both raise KeyboardInterrupt. Python cannot raise it inside XLA, so a call that stays there ends the process."""
    raised = threading.Event()
    arrivals, wakeup = socket.socketpair()

    def interrupt(*_: object) -> None:
        raised.set()
        raise KeyboardInterrupt

    def watch() -> None:
        while number := arrivals.recv(1):
            if number[0] in _STOPS and not raised.wait(_PATIENCE_SECONDS):
                remark("error", "interrupted")
                os._exit(INTERRUPTED)

    with contextlib.ExitStack() as undo:
        undo.enter_context(arrivals)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        undo.callback(watcher.join)
        undo.enter_context(wakeup).setblocking(False)
        undo.callback(wakeup.shutdown, socket.SHUT_WR)  # closing alone would wait for forked children
        undo.callback(raised.set)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup.fileno()))
        for stop in _STOPS:
            if signal.getsignal(stop) != signal.SIG_IGN:
                undo.callback(signal.signal, stop, signal.signal(stop, interrupt))
        yield
