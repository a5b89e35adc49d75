"""Targets and boards, read from TOML files: the built-in ones and the user's own."""

from barejax.registry.boards import Board, Firmware, Flash, Fpga, PlatformIO, Qemu, SetupStep, all_boards, find_board
from barejax.registry.files import SEARCH_PATH_VARIABLE
from barejax.registry.targets import FLOAT_ABIS, Target, all_targets, find_target, host_target

__all__ = [
    "FLOAT_ABIS",
    "SEARCH_PATH_VARIABLE",
    "Board",
    "Firmware",
    "Flash",
    "Fpga",
    "PlatformIO",
    "Qemu",
    "SetupStep",
    "Target",
    "all_boards",
    "all_targets",
    "find_board",
    "find_target",
    "host_target",
]
