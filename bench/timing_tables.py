"""Writes measured timings into the manual, as Markdown tables.

A page marks the place of each table with the lines `<!-- timings: NAME -->` and `<!-- end -->`.
"""

import dataclasses
import platform
import re
from importlib.metadata import version
from pathlib import Path

from cpuinfo import get_cpu_info

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "docs/performance.md", ROOT / "README.md"]
PLACE = re.compile(r"(<!-- timings: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
LIBRARIES = ["numpy", "numba", "jax", "pyvinecopulib"]
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


@dataclasses.dataclass
class Timing:
    """One row of a table. `speed_ups` maps each baseline to its time over mixfast's."""

    table: str
    work: str
    seconds: float
    per: str
    speed_ups: dict[str, float] = dataclasses.field(default_factory=dict)
    headline: bool = False

    def cells(self):
        unit = next((name for name, size in UNITS.items() if self.seconds >= size), "ns")
        gains = (f"{two_digits(ratio)}× over {name}" for name, ratio in self.speed_ups.items())  # noqa: RUF001
        time = f"{two_digits(self.seconds / UNITS[unit])} {unit} per {self.per}"
        return [self.work, time, "; ".join(gains)]


def two_digits(value):
    return f"{float(f'{value:.2g}'):,.{int(value < 9.95) + int(value < 0.995)}f}"


def markdown(timings):
    n_columns = 3 if any(timing.speed_ups for timing in timings) else 2
    rows = [["Work", "Time", "Speed-up"], ["---"] * 3, *(timing.cells() for timing in timings)]
    return "\n".join(f"| {' | '.join(row[:n_columns])} |" for row in rows)


def write(timings, instruction_set):
    """Fill every marked place in the pages. Returns the text that was written."""
    cpu = get_cpu_info()
    processor = f"{cpu['brand_raw']} (family {cpu['family']}, model {cpu['model']})"
    machine = f"Measured on one core of this processor: {processor}, with {instruction_set}."
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    timings = sorted(timings, key=lambda timing: (timing.table, timing.work))
    texts = {
        "machine": f"{machine}\nThe software was Python {platform.python_version()}, {versions}.",
        "headline": f"{markdown([each for each in timings if each.headline])}\n\n{machine}",
    }
    for table in {timing.table: None for timing in timings}:
        texts[table] = markdown([each for each in timings if each.table == table])
    # A run that lacks a table fails here, before either page has changed.
    filled = [
        PLACE.sub(lambda place: f"{place[1]}\n{texts[place[2]]}\n\n{place[3]}", page.read_text())
        for page in PAGES
    ]
    for page, text in zip(PAGES, filled, strict=True):
        page.write_text(text)
    return "\n\n".join(texts.values())
