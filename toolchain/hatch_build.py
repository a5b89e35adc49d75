"""Puts the checkout's data folders and licence into barejax-core. An sdist already holds them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class DataFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if version != "editable" and not (root / "barejax" / "data").is_dir():
            for name in ("boards", "hls", "runtime_c", "targets", "LICENSE"):
                build_data["force_include"][str(root.parent / name)] = f"barejax/data/{name}"
