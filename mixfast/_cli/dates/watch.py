"""For the commands that take rows as they come: a warning if their dates are not consecutive."""

import argparse
import contextlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from mixfast._cli.data.names import is_counter_name
from mixfast._cli.data.table import Extra, Part, Table, warn
from mixfast._cli.dates.finding import described, possible_times
from mixfast._cli.dates.flags import TimeFlags
from mixfast._cli.dates.readings import Reading
from mixfast._cli.dates.stamps import Stamps
from mixfast._cli.dates.zones import instants_at
from mixfast._times.inference import likeliest_spacing
from mixfast._times.spacing import Spacing
from mixfast._times.ticks import UNKNOWN, Times, counted

_ROWS_FOR_SPACING = 4096
_FAULTS = {
    "back": "the time goes back",
    "same": "the time repeats",
    "uneven": "the step is irregular",
    "absent": "times are absent",
}


class Watch:
    """Where the times can be read in several ways, the way with the fewest faults counts.

    `last` has the instant and the clock of the row before the file's first, and later of its last.
    """

    def __init__(
        self, table: Table, arguments: argparse.Namespace, last: list[int] | None = None
    ) -> None:
        self._table, self.last = table, last
        found = possible_times(table, TimeFlags(arguments.time, arguments.spelling))
        counters = [name for name in table.header if is_counter_name(name)]
        if counters and not found and arguments.time is None:
            with contextlib.suppress(ValueError):
                found = possible_times(table, TimeFlags(counters[:1]))
        self._trails = [_Trail(reading, last) for readings in found for reading in readings]

    def parts(self) -> Iterator[Part]:
        stamps = [Stamps(t.reading.columns.cell, f"time{k}") for k, t in enumerate(self._trails)]
        columns: dict[str, str] = {}
        for k, (own, trail) in enumerate(zip(stamps, self._trails, strict=True)):
            columns |= {f"clock{k}": own.clocks(trail.reading.spelling), f"east{k}": own.offsets()}
        extra = Extra([stage for own in stamps for stage in own.stages], columns)
        for part in self._table.parts(extra):
            for k, trail in enumerate(self._trails):
                trail.add(part, *(part.more[f"{n}{k}"].astype(np.int64) for n in ("clock", "east")))
            yield part
        for trail in self._trails:
            trail.follow()
        self.last = None
        if self._trails:
            self._report(min(self._trails, key=lambda t: (t.n_unread, t.faults.total())))

    def _report(self, trail: "_Trail") -> None:
        self.last = trail.last
        if not trail.firsts:
            return
        faults = [
            f"{text} at row {trail.firsts[kind]:,}"
            + (f" and {counted(n - 1, 'other')}" if (n := trail.faults[kind]) > 1 else "")
            for kind, text in _FAULTS.items()
            if kind in trail.firsts
        ]
        start = " Row 1 is compared with the last row that the model learnt."
        warn(
            f"the rows of {self._table.file} are taken as consecutive, but by "
            f"{described(self._table, trail.reading)} they are not: {'; '.join(faults)}."
            f"{start if 1 in trail.firsts.values() else ''} mixfast forecast sorts rows, fills "
            "gaps and takes --by. Pass --time none if the order is as you mean it"
        )


class _Trail:
    """The faults in the times under one reading. A row without a readable time counts as a step."""

    def __init__(self, reading: Reading, last: list[int] | None) -> None:
        self.reading, self.n_unread = reading, 0
        self.faults: Counter[str] = Counter()
        self.firsts: dict[str, int] = {}
        self._spacing: Spacing | None = None
        # The instants, clocks and numbers of the rows that are still to be compared.
        self._rows = np.array([[*last, 0]] if last else [], np.int64).reshape(-1, 3)

    @property
    def last(self) -> list[int] | None:
        return self._rows[-1, :2].tolist() if len(self._rows) else None

    def add(self, part: Part, clocks: np.ndarray, offsets: np.ndarray) -> None:
        read = np.flatnonzero(clocks != UNKNOWN)
        self.n_unread += len(clocks) - len(read)
        instants = instants_at(clocks[read], offsets[read])
        rows = np.column_stack([instants, clocks[read], part.n_before + 1 + read])
        self._rows = np.concatenate([self._rows, rows])
        if len(self._rows) >= _ROWS_FOR_SPACING:
            self.follow()

    def follow(self) -> None:
        instants, clocks, numbers = np.ascontiguousarray(self._rows.T)
        times, lengths = Times(instants, clocks), np.diff(instants)
        found = {"back": lengths < 0, "same": lengths == 0}
        distinct = np.unique(instants, return_index=True)[1]
        if self._spacing is None and len(distinct) > 1:
            are_numbers = self.reading.spelling.grain == "number"
            self._spacing = likeliest_spacing(times.at(distinct), are_numbers)
        if self._spacing is not None and len(lengths):
            steps = self._spacing.steps(times)
            found["uneven"] = (lengths > 0) & (steps == 0)
            found["absent"] = (lengths > 0) & (steps > np.diff(numbers))
        for kind, holds in found.items():
            if holds.any():
                self.faults[kind] += int(holds.sum())
                self.firsts.setdefault(kind, int(numbers[1:][holds][0]))
        self._rows = self._rows[-1:]
