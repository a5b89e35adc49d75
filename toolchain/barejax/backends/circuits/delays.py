"""How long each net takes, in ns with its routing. The figures are those of an ECP5 of speed grade 6, a slow part."""

from barejax.backends.circuits.nets import Net

REGISTER = 1.6  # from the clock to the output, and the set-up time
BLOCK_RAM = 4.8  # more, for a number that comes from one
MULTIPLIER = 6.0
MULTIPLIER_BITS = 18
LARGEST_LOGIC_TABLE = 1024  # bits
LUT = 0.9


def is_wiring(net: Net) -> bool:
    if net.op == "sum":
        return (
            len(net.operands) == 1 and net.detail[1] == 0 and net.detail[0][0] > 0 and net.detail[0][0].bit_count() == 1
        )
    return net.op in ("constant", "leaf", "drop", "wrap", "join")


def is_large_table(net: Net) -> bool:
    return net.op == "table" and len(net.detail) * net.width > LARGEST_LOGIC_TABLE and len(net.detail) > 64


def _carry_chain(bits: int) -> float:
    return 1.3 + 0.05 * bits


def delay(net: Net) -> float:
    if is_wiring(net):
        return 0.0
    match net.op:
        case "multiply":
            return MULTIPLIER
        case "sum":
            return _carry_chain(net.width)
        case "less":
            a, b = net.operands
            return 0.0 if b.is_constant and b.low == 0 else _carry_chain(max(a.width, b.width))
        case "clamp":
            is_regular = all(abs(end + (end > 0)).bit_count() <= 1 for end in net.detail)
            return 2.5 * LUT if is_regular else LUT + _carry_chain(net.operands[0].width)
        case "equal":
            return LUT * (1 + (max(x.width for x in net.operands) - 1).bit_length() // 2)
        case "choose" | "table":
            return LUT * (1 + 0.6 * max(net.operands[0].width - 2, 0))
        case "shift_left" | "shift_right":
            return LUT * (1 + 0.7 * net.operands[1].width)
    return LUT if net.width > 1 or net.op == "select" else LUT / 2
