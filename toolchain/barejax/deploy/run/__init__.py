"""Call compiled programs: in this process, in QEMU, or on a board at a serial port."""

from barejax.deploy.run.device import Device
from barejax.deploy.run.emulator import missing_emulator, run_to_end
from barejax.deploy.run.handle import Handle, ObjectHandle
from barejax.deploy.run.instance import Instance
from barejax.deploy.run.outcome import Outcome
from barejax.deploy.run.runner import Runner
from barejax.deploy.run.trace import Trace

__all__ = [
    "Device",
    "Handle",
    "Instance",
    "ObjectHandle",
    "Outcome",
    "Runner",
    "Trace",
    "missing_emulator",
    "run_to_end",
]
