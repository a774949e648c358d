"""Choosing the columns of times and their spelling. Where the file does not say, the user must."""

import dataclasses
import re
import shlex
from collections.abc import Sequence

import numpy as np

from mixfast._cli.data.cells import EMPTY
from mixfast._cli.data.names import is_counter_name, is_date_name, is_wholly_time_name
from mixfast._cli.data.table import Table, warn
from mixfast._cli.dates.columns import named_columns, possible_columns, with_clock
from mixfast._cli.dates.flags import TimeFlags
from mixfast._cli.dates.readings import Reading, readings_of
from mixfast._cli.dates.spellings import DAY_FIRST, MONTH_FIRST, ORDERS, YEARS_AHEAD
from mixfast._cli.dates.stamps import Stamps
from mixfast._times.ticks import DAY, UNKNOWN

_GRAINS = ("day", "month", "quarter", "number")
_MOST_CANDIDATES = 30
UNREADABLE_ADVICE = (
    "Correct or remove it, state the form with --day-first, --month-first or --time-format, or "
    "pass --time none to take the rows as consecutive steps"
)


def possible_times(
    table: Table, flags: TimeFlags, taken: Sequence[int] = ()
) -> list[list[Reading]]:
    """The likeliest columns of times, each with its possible readings."""
    if flags.columns is not None:
        return _stated(table, flags) if flags.columns else []
    free = [k for k in range(len(table.header)) if k not in (table.used[0], *taken)]
    candidates = list(possible_columns(table, free))[-_MOST_CANDIDATES:]
    found = [each for each in readings_of(table, candidates, flags) if each]
    found = [_with_clock(table, each, free, flags) for each in found]
    found = [each for each in found if each[0].n_distinct > 1] or found
    if not found:
        return []
    finest = max((each[0] for each in found), key=lambda r: (-_coarseness(r), r.n_distinct))
    found = [
        each
        for each in found
        if _coarseness(each[0]) == _coarseness(finest)
        or (each[0].n_distinct >= finest.n_distinct and _differs(each[0], finest))
    ]
    plainest = min(_indirectness(each[0]) for each in found)
    found = [each for each in found if _indirectness(each[0]) == plainest]
    return list({each[0].clocks.tobytes(): each for each in found[::-1]}.values())[::-1]


def chosen_times(table: Table, flags: TimeFlags, taken: Sequence[int]) -> Reading | None:
    """`taken` has the columns that name the series."""
    found = possible_times(table, flags, taken)
    if len(found) > 1:
        options = [f"--time {time_flag(table, each[0])}" for each in found[:4]]
        raise ValueError(
            f"{table.file} has several columns of times. Pass {' or '.join(options)}, or --time "
            "none to take the rows as consecutive steps"
        )
    if not found:
        if flags.columns is None:
            _warn_of_unused(table, taken)
        return None
    reading = _settled(table, found[0])
    _require_one_century(table, reading)
    _require_calendar_years(table, reading)
    return reading


def names_of(table: Table, reading: Reading) -> list[str]:
    return [table.header[place] for place in reading.columns.places]


def time_flag(table: Table, reading: Reading) -> str:
    return shlex.quote(",".join(names_of(table, reading)))


def described(table: Table, reading: Reading) -> str:
    names = names_of(table, reading)
    if names == [""]:
        return "the first column"
    return f"column{'s' if names[1:] else ''} {', '.join(map(repr, names))}"


def _stated(table: Table, flags: TimeFlags) -> list[list[Reading]]:
    columns = named_columns(table, flags.columns or [])
    if table.used[0] in columns.places:
        raise ValueError("the target cannot also be the column of times")
    if not (found := readings_of(table, [columns], flags))[0]:
        cells = zip(*map(table.sample, columns.places), strict=True)
        first = next((" ".join(row) for row in cells if any(row)), "")
        raise ValueError(
            f"cannot read --time {','.join(flags.columns or [])} of {table.file} as times: it "
            f"starts with {first[:40]!r}. {UNREADABLE_ADVICE}"
        )
    return found


def _coarseness(reading: Reading) -> int:
    return _GRAINS.index(reading.spelling.grain)


def _differs(coarse: Reading, fine: Reading) -> bool:
    """False if the coarse times are years, or only name the fine ones' months or quarters."""
    if coarse.spelling.grain == "number" or len(coarse.known) != len(fine.known):
        return coarse.spelling.grain != "number"
    lags = fine.known - coarse.known
    return not ((lags >= 0) & (lags < 92 * DAY)).all()


def _indirectness(reading: Reading) -> int:
    """Dates in one column of text come before those in several columns, and those in numbers."""
    return 2 if reading.columns.is_numeric else int(reading.columns.cell.startswith("regexp"))


def _with_clock(
    table: Table, dates: list[Reading], free: list[int], flags: TimeFlags
) -> list[Reading]:
    """A column of times of day belongs to the dates if it tells their repeats apart."""
    first = dates[0]
    if first.spelling not in ORDERS or (first.known % DAY).any():
        return dates
    joined = with_clock(table, first.columns, free)
    if joined == first.columns or first.n_distinct == len(first.known):
        return dates
    (finer,) = readings_of(table, [joined], dataclasses.replace(flags, columns=["stated"]))
    return finer if finer and finer[0].n_distinct > first.n_distinct else dates


def _settled(table: Table, readings: list[Reading]) -> Reading:
    """The first later row that only one order of day and month can read decides."""
    if len(readings) == 1:
        return readings[0]
    stamps, example = Stamps(readings[0].columns.cell), None
    columns = {f"ticks{k}": stamps.clocks(each.spelling) for k, each in enumerate(readings)}
    is_open = np.ones(len(readings), bool)
    for block in table.source.select([*stamps.stages, {"text": stamps.text, **columns}]):
        ticks = np.array([block[name] for name in columns], np.int64)
        is_read = ticks != UNKNOWN
        for row in np.flatnonzero(is_read.any(axis=0) & ~is_read.all(axis=0)):
            is_open &= is_read[:, row] | ~is_read[is_open, row].any()
            if is_open.sum() == 1:
                return readings[int(np.argmax(is_open))]
        for row in np.flatnonzero((ticks[is_open] != ticks[is_open][0]).any(axis=0))[:1]:
            example = example or block["text"][row]
    readings = [each for each, kept in zip(readings, is_open, strict=True) if kept]
    if example is None:
        return readings[0]
    is_dotted = re.match(r"\d\d?\. ?\d\d?\.", example)
    if is_dotted and [each.spelling for each in readings] == [DAY_FIRST, MONTH_FIRST]:
        table.notes.append(f"{example} is read with the day first. If not so, pass --month-first")
        return readings[0]
    ways = {DAY_FIRST: "--day-first", MONTH_FIRST: "--month-first"}
    year_first = "--time-format %y{0}%m{0}%d".format(re.sub(r"\w", "", example)[:1])
    options = [ways.get(each.spelling, year_first) for each in readings]
    raise ValueError(
        f"the order of day and month in {described(table, readings[0])} of {table.file} is "
        f"ambiguous, as in {example[:40]!r}. Pass {' or '.join(options)}"
    )


def _require_one_century(table: Table, reading: Reading) -> None:
    is_short = not any(re.search(r"\d{4}", text) for text in reading.texts)
    has_leap = (np.abs(np.diff(reading.known)) > 98 * 365 * DAY).any()
    if is_short and has_leap and reading.spelling.grain != "number":
        raise ValueError(
            f"the years in {described(table, reading)} of {table.file} have two digits, and reach "
            f"back over {99 - YEARS_AHEAD} years. Write them in full, or pass --time none"
        )


def _require_calendar_years(table: Table, reading: Reading) -> None:
    """In a fiscal year, the months after December would be sorted before it."""
    lengths = np.abs(np.diff(reading.known)) // DAY
    n_ahead, n_back = (np.sum(np.abs(lengths - days) <= 2) for days in (395, 334))
    if len(reading.columns.places) > 1 and min(n_ahead, n_back) > len(lengths) / 24:
        raise ValueError(
            f"the years in {described(table, reading)} of {table.file} do not start in January. "
            "Use calendar years, or pass --time none to take the rows as consecutive steps"
        )


def _warn_of_unused(table: Table, taken: Sequence[int]) -> None:
    others = table.unused(*taken)
    if others:
        table.notes.append("no times were found, so the rows are taken as consecutive steps")
    for place in others:
        name = table.header[place]
        cells = [cell for cell in table.sample(place) if cell.lower() not in EMPTY]
        is_named = is_wholly_time_name(name) or is_counter_name(name)
        if len(set(cells)) < 2:
            continue
        if all(re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", cell) for cell in cells):
            if _counts_up(np.array(cells, float)) or not (is_named or is_date_name(name)):
                continue
            if not (is_date_name(name) and len(cells[0]) > 4):
                warn(
                    f"column {name!r} does not count up evenly, but the rows are taken as "
                    f"consecutive steps. If it holds their times, pass --time {shlex.quote(name)}, "
                    "and otherwise --time none"
                )
                continue
        if is_date_name(name) or ((is_named or not name) and re.search(r"\d\W|\W\d", cells[0])):
            warn(
                f"column {name!r} has cells such as {cells[0][:40]!r}, which are not read as "
                "times, so the rows are taken as consecutive steps. State --time-format, or "
                "pass --time none"
            )


def _counts_up(numbers: np.ndarray) -> bool:
    """In a file of several series, it may repeat or start again."""
    steps = np.diff(numbers)
    rises = steps[steps > 0]
    return len(rises) >= max(int(np.sum(steps < 0)), 1) and bool(rises.max() < 1.5 * rises.min())
