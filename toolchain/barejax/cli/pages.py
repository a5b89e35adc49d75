"""The profile and the HTML report, for `build` and `run`."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from barejax.cli.progress import progress, remark

if TYPE_CHECKING:
    from barejax.cli.check import Check
    from barejax.deploy.reporting.profile import Profile
    from barejax.driver.inputs.examples import Samples
    from barejax.driver.program import Program


def first_profiles(program: Program, samples: Samples) -> list[Profile]:
    """Of each call that the first sample makes."""
    from barejax.driver.replay import replay

    with progress("Counting instructions in QEMU"):
        if not program.library.signature.methods:
            return [program.profile(*samples.arguments(samples.leaves[0]))]
        steps = itertools.islice(replay(program, samples), len(samples.entries))
        return [program.profile_entry(step.inputs, step.sizes, step.entry) for step in steps]


def report_page(program: Program, samples: Samples, outcome: Check | None) -> bytes:
    from barejax.deploy.reporting.page import page
    from barejax.deploy.reporting.plots import replay_section
    from barejax.deploy.run import missing_emulator

    profiles = []
    if emulator := missing_emulator(program.library.target):
        remark("note", f"the report has no instruction counts, as {emulator} is not installed")
    elif not program.library.target.is_host:
        profiles = first_profiles(program, samples)
    plots = replay_section(outcome.text, outcome.results, outcome.wanted) if outcome else ""
    return page(program.library, *profiles, replay=plots).encode()
