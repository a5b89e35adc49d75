"""From a function's nets to those that hardware is made of: adders of two terms, multipliers, and banks of them."""

from dataclasses import replace

from barejax.backends.circuits import folding
from barejax.backends.circuits.nets import Net
from barejax.backends.circuits.scheduling import components
from barejax.backends.circuits.sums import Speller, gathered
from barejax.backends.circuits.unrolling import Dataflow


def _rebuilt(flow: Dataflow, new: dict[Net, Net]) -> Dataflow:
    outputs = [[new[net] for net in port] for port in flow.outputs]
    return replace(flow, outputs=outputs, state={leaf: new[net] for leaf, net in flow.state.items()})


def _loops(flow: Dataflow) -> dict[Net, int]:
    groups = components(flow.roots, flow.state)
    return {net: number for number, group in enumerate(groups) if len(group) > 1 for net in group}


def shaped(flow: Dataflow, interval: int = 1) -> Dataflow:
    """With an interval, multipliers are shared. The state that their banks keep leaves `state`."""
    flow = _rebuilt(flow, gathered(flow.circuit, flow.roots))
    if interval > 1:
        groups = components(flow.roots, flow.state)
        new, in_rings = folding.folded(flow.circuit, flow.roots, flow.state, groups, interval)
        flow = _rebuilt(flow, new)
        flow = replace(flow, state={leaf: net for leaf, net in flow.state.items() if leaf not in in_rings})
    return _rebuilt(flow, Speller(flow.circuit, _loops(flow)).spelt(flow.roots))
