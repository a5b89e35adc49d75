"""Call compiled programs: in this process, in QEMU, or on a board at a serial port."""

from barejax.run.device import Device
from barejax.run.emulator import missing_emulator, run_to_end
from barejax.run.handle import Handle
from barejax.run.outcome import Outcome
from barejax.run.runner import Runner
from barejax.run.trace import Trace

__all__ = ["Device", "Handle", "Outcome", "Runner", "Trace", "missing_emulator", "run_to_end"]
