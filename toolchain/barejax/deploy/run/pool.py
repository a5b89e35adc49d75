"""Keep the last few emulators waiting for a moment, so that a loop of calls starts QEMU only once."""

import atexit
import os
import threading
import time
from typing import NamedTuple

from barejax.deploy.run.emulator import Emulator
from barejax.deploy.run.session import Session

_MOST_WAITING = 4
_WAIT_SECONDS = 2.0


class Connection(NamedTuple):
    emulator: Emulator
    session: Session


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """After a fork, the waiting emulators are the parent's."""
        self._lock = threading.RLock()
        self._waiting: dict[object, tuple[float, Connection]] = {}
        self._reaper: threading.Thread | None = None

    def take(self, owner: object) -> Connection | None:
        with self._lock:
            entry = self._waiting.pop(owner, None)
        return entry[1] if entry else None

    def park(self, owner: object, connection: Connection) -> None:
        with self._lock:
            self._waiting[owner] = (time.monotonic(), connection)
            for oldest in list(self._waiting)[:-_MOST_WAITING]:
                self.close(oldest)
            if self._reaper is None:
                self._reaper = threading.Thread(target=self._reap, name="barejax-qemu", daemon=True)
                self._reaper.start()

    def close(self, owner: object) -> None:
        with self._lock:
            if connection := self.take(owner):
                connection.emulator.close()

    def close_all(self) -> None:
        with self._lock:
            for owner in list(self._waiting):
                self.close(owner)

    def _reap(self) -> None:
        while True:
            time.sleep(_WAIT_SECONDS / 4)
            with self._lock:
                for owner, (since, _) in list(self._waiting.items()):
                    if time.monotonic() - since > _WAIT_SECONDS:
                        self.close(owner)
                if not self._waiting:
                    self._reaper = None
                    return


pool = _Pool()
atexit.register(pool.close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)
