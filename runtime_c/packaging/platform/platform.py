from platformio.public import PlatformBase


class BarejaxPlatform(PlatformBase):
    def is_embedded(self) -> bool:
        """PlatformIO would infer this from an uploader package, and this platform has no packages."""
        return True
