"""Which replications are stored, as ranges."""

import bisect
from collections.abc import Iterable

from mcstudy.store.part import Header, Segment

Cell = tuple[int, str, str, str]  # seed, scenario, method, variant


class Coverage:
    def __init__(self, headers: Iterable[Header] = ()) -> None:
        self._edges: dict[Cell, list[int]] = {}  # start, stop, start, stop, ... ascending
        for header in headers:
            self.add(header)

    def add(self, header: Header) -> None:
        for segment in header.segments:
            edges = self._edges.setdefault(cell_of(header, segment), [])
            low, high = bisect.bisect_left(edges, segment.start), bisect.bisect_right(edges, segment.stop)
            edges[low:high] = [segment.start] * (low % 2 == 0) + [segment.stop] * (high % 2 == 0)

    def missing(self, cell: Cell, wanted: range) -> tuple[range, ...]:
        edges = self._edges.get(cell)
        if not edges:
            return (wanted,) if wanted else ()
        gaps = zip([0, *edges[1::2]], [*edges[::2], wanted.stop], strict=True)
        return tuple(filter(None, (range(max(a, wanted.start), min(b, wanted.stop)) for a, b in gaps)))

    def lacking(self, header: Header, segment: Segment) -> tuple[range, ...]:
        """The replications of `segment` that are not stored."""
        return self.missing(cell_of(header, segment), range(segment.start, segment.stop))

    def overlaps(self, header: Header) -> bool:
        return any(self.lacking(header, each) != (range(each.start, each.stop),) for each in header.segments)


def cell_of(header: Header, segment: Segment) -> Cell:
    return segment.seed, segment.scenario, header.method, segment.variant
