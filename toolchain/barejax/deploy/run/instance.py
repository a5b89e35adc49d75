"""A compiled object, used like the Python one. The host holds its state between calls."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from barejax.deploy.run.outcome import Outcome

Call = Callable[[Sequence[np.ndarray], Mapping[str, int], int], Outcome]  # inputs, sizes, and the entry's number
Path = tuple[object, ...]


class State(Protocol):
    """The values of an object's fields."""

    @property
    def methods(self) -> Sequence[str]: ...

    def call(self, method: str, call: Call, arguments: Sequence[object], keywords: Mapping[str, object]) -> Any: ...

    def names(self, path: Path) -> Sequence[object]:
        """The attributes or indices below `path`. A field or a constant has none."""

    def read(self, path: Path) -> Any: ...

    def write(self, path: Path, value: object) -> None: ...


class Part:
    """A nested object, list or dict. Its own names are few and odd, to leave the rest to the user's attributes."""

    def __init__(self, state: State, path: Path) -> None:
        vars(self).update(_barejax_state=state, _barejax_path=path)

    def __getitem__(self, key: object) -> Any:
        state, path = self._barejax_state, self._barejax_path
        path = (*path, key + len(state.names(path)) if isinstance(key, int) and key < 0 else key)
        return Part(state, path) if state.names(path) else state.read(path)

    def __setitem__(self, key: object, value: object) -> None:
        self._barejax_state.write((*self._barejax_path, key), value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_barejax_")):
            raise AttributeError(name)
        return self[name]

    __setattr__ = __setitem__

    def __iter__(self) -> Any:
        names = self._barejax_state.names(self._barejax_path)
        return (self[name] if isinstance(name, int) else name for name in names)

    def __dir__(self) -> list[str]:
        return [name for name in self._barejax_state.names(self._barejax_path) if isinstance(name, str)]

    def __repr__(self) -> str:
        return f"<barejax object with {', '.join(dir(self)) or 'items'}>"


class Instance(Part):
    """What `Program.new` returns. A call that fails leaves the state as it was."""

    def __init__(self, state: State, call: Call) -> None:
        super().__init__(state, ())

        def run(method: str, /, *arguments: object, **keywords: object) -> Any:
            return state.call(method, call, arguments, keywords)

        vars(self).update({name: functools.partial(run, name) for name in state.methods})

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        if "__call__" not in vars(self):
            raise TypeError(f"the compiled methods are {', '.join(self._barejax_state.methods)}, and not __call__")
        return vars(self)["__call__"](*arguments, **keywords)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._barejax_state.methods]
