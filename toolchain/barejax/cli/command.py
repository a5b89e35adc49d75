"""What a subcommand is, and what it gives back."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    text: str
    data: object  # printed in place of the text under --json
    exit_code: int = 0


@dataclass(frozen=True)
class Command:
    """Only `run` may import JAX or anything else that is slow, so that --help answers at once."""

    name: str
    summary: str
    configure: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], Result]
