"""Link a library with barejax's runtime into something that runs: an image for a board, or a host executable."""

from barejax.deploy.firmware.build import Firmware, build_firmware, can_build_firmware
from barejax.deploy.firmware.link import link_firmware
from barejax.deploy.firmware.service import QpuDriver

__all__ = ["Firmware", "QpuDriver", "build_firmware", "can_build_firmware", "link_firmware"]
