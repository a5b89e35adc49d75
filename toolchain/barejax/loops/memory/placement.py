"""Chooses an offset for each storage: greedily, in a few orders, keeping the best."""

from collections.abc import Iterator, Sequence

from barejax.loops.memory.coalescing import Storage

_SMALLEST_OVERLAPPED = 64  # bytes; below this, the analysis costs more than it can save


def place(storages: Sequence[Storage]) -> dict[Storage, int]:
    items = [item for item in storages if item.buffer.space == "workspace"]
    largest = max((item.nbytes for item in items), default=0)
    orders = [
        sorted(items, key=lambda item: (-item.nbytes, -item.last)),
        # A result lies below the operand that it overwrites, so a chain of layers is placed from its end.
        sorted(items, key=lambda item: (4 * item.nbytes < largest, -item.last, -item.nbytes)),
        # The same, with what one step uses as scratch filling the gaps.
        sorted(items, key=lambda item: (item.first == item.last, -item.last, -item.nbytes)),
        sorted(items, key=lambda item: (4 * item.nbytes < largest, item.first, -item.nbytes)),
    ]
    best = min(map(_greedy, orders), key=lambda offsets: max((x.nbytes + at for x, at in offsets.items()), default=0))
    return {item: best[item] for item in items}


def _greedy(order: Sequence[Storage]) -> dict[Storage, int]:
    offsets: dict[Storage, int] = {}
    for item in order:
        alignment = max(item.buffer.dtype.itemsize, 4)
        barred = list(_barred(item, offsets))
        candidates = {0, *(end for _, end, _ in barred), *(spot for _, _, spot in barred if spot is not None)}
        aligned = sorted({-(-int(offset) // alignment) * alignment for offset in candidates if offset >= 0})
        offsets[item] = next(x for x in aligned if not any(low < x < end and x != spot for low, end, spot in barred))
    return offsets


def _barred(item: Storage, offsets: dict[Storage, int]) -> Iterator[tuple[float, float, int | None]]:
    """Open intervals in which `item` may not start, each with the one offset inside it that is allowed, if any."""
    for other in item.conflicts:
        if other in offsets:
            yield offsets[other] - item.nbytes, offsets[other] + other.nbytes, None
    for writes, pairs in ((True, item.writes_over), (False, item.written_over_by)):
        for other, overlap in pairs:
            if other not in offsets:
                continue
            at = offsets[other]
            low, end = at - item.nbytes, at + other.nbytes
            if min(item.nbytes, other.nbytes) < _SMALLEST_OVERLAPPED:
                yield low, end, None
            elif writes:
                yield max(low, at - overlap.lead), end, at if overlap.in_place else None
            else:
                yield low, max(min(end, at + overlap.lead), low), at if overlap.in_place else None
