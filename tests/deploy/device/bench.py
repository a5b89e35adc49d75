"""A board in QEMU, behind a pseudo-terminal and a cable that can be made to misbehave."""

import contextlib
import os
import select
import threading
import tty

from barejax.deploy.firmware import build_firmware
from barejax.packaging.upload import virtual_board


@contextlib.contextmanager
def flashed(library, folder, qpu=None):
    """Gives the port of a board that holds firmware.hex, exactly as it would be uploaded."""
    firmware = build_firmware(library, qpu)
    (folder / "flash.hex").write_bytes(firmware.files["firmware.hex"])
    with virtual_board(folder / "flash.hex", firmware.board) as port:
        yield port


@contextlib.contextmanager
def cable(board_port, to_board=bytes, to_host=bytes):
    """Gives a port whose bytes pass through these two functions."""
    near, port = os.openpty()
    far = os.open(board_port, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    done = threading.Event()

    def carry():
        while not done.is_set():
            for source in select.select([near, far], [], [], 0.02)[0]:
                change, sink = (to_board, far) if source == near else (to_host, near)
                os.write(sink, change(os.read(source, 4096)))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(port)
    finally:
        done.set()
        thread.join()
        for descriptor in (near, port, far):
            os.close(descriptor)
