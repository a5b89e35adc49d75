"""`Program.stages`."""

from collections.abc import Callable, Iterator, Mapping


class Stages(Mapping[str, str]):
    """The text of the program after each stage, written when it is asked for."""

    def __init__(self, texts: Mapping[str, Callable[[], str]]) -> None:
        self._texts = texts

    def __getitem__(self, stage: str) -> str:
        return self._texts[stage]()

    def __contains__(self, stage: object) -> bool:
        return stage in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)
