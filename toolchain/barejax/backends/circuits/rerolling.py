"""Finds the step that a block of samples repeats, so that a scan or a convolution can run as a stream.

The circuit of each result is laid over that of the next. Where one has a register of the state, the other has that
register's next value. The step so found is then run over the block, and must give the very same nets.
"""

from collections.abc import Mapping, Sequence

from barejax.backends.circuits.nets import Net, reached
from barejax.backends.circuits.unrolling import Dataflow


def _overlay(flow: Dataflow) -> dict[Net, Net]:
    later: dict[Net, Net] = {}
    waiting = [pair for port in flow.outputs for pair in zip(port, port[1:])][::-1]
    while waiting:
        a, b = waiting.pop()
        if a in later or a.operands and (a.op, a.detail, len(a.operands)) != (b.op, b.detail, len(b.operands)):
            continue
        later[a] = b
        waiting += zip(a.operands, b.operands)
    return later


def _applied(flow: Dataflow, nets: Sequence[Net], leaves: Mapping[Net, Net]) -> dict[Net, Net]:
    new = dict(leaves)
    for net in nets:
        if net not in new:
            new[net] = flow.circuit.again(net, [new[x] for x in net.operands])
    return new


def one_step(flow: Dataflow) -> Dataflow | None:
    """The same function on one element of each port, if repeating that is proved to be the whole."""
    lengths = {len(port) for port in flow.inputs + flow.outputs}
    if len(lengths) != 1 or not flow.inputs or not flow.outputs:
        return None
    later = _overlay(flow)
    # A register that no result reads, as under a tap of zero, passes its neighbour on.
    neighbours = [*list(flow.state)[1:], flow.inputs[0][0]]
    state = {leaf: later.get(leaf, neighbour) for leaf, neighbour in zip(flow.state, neighbours)}
    step = Dataflow(flow.circuit, [port[:1] for port in flow.inputs], [port[:1] for port in flow.outputs], state)
    nets, firsts = reached([*(port[0] for port in step.outputs), *state.values()]), [port[0] for port in flow.inputs]
    if not {net for net in nets if net.op == "leaf"} <= {*state, *firsts}:
        return None
    if any(net.low < leaf.low or net.high > leaf.high for leaf, net in state.items()):
        return None
    carried = {leaf: leaf for leaf in state}
    for i in range(lengths.pop()):
        new = _applied(flow, nets, carried | {port[0]: port[i] for port in flow.inputs})
        if any(new[port[0]] is not port[i] for port in flow.outputs):
            return None
        carried = {leaf: new[net] for leaf, net in state.items()}
    return step if carried == flow.state else None
