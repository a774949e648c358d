"""Reading a study file: TOML whose lists are the axes of a grid of experiments.

The keys are the options of experiment.py, and `label`. Each [[case]] table spans a grid of its own,
from its keys and those above the first case. Each point of each grid fills an `ExperimentConfig`.
"""

import itertools
import math
import re
import tomllib
from typing import Any, NamedTuple

from mixfast._cli.config import TEXT
from mixfast._cli.experiment import (
    INPUT_OPTIONS,
    LEARNER_KEYWORDS,
    OPTIONS,
    RELATIVE_STEPS,
    REPLACED_BY,
    ExperimentConfig,
    RunConfig,
)
from mixfast._lib.checks import prefixed_errors

MAX_POINTS = 10_000
KEYS = OPTIONS | {"label": TEXT}
ALIASES = {"copulas": "copula", "kernels": "kernel", "n_runs": "runs", "cases": "case"}


class StudyPoint(NamedTuple):
    """One experiment of a study."""

    # Its cells in the table of results.
    settings: dict[str, Any]
    # `mixfast.sweep` takes these three as one case.
    problem: Any
    learner: Any
    keywords: dict[str, Any]
    run: RunConfig


def parse_study(text: str) -> tuple[list[StudyPoint], list[str]]:
    """A study's points, which all have the same settings, and the names of those that vary."""
    try:
        shared, cases = _shared_keys_and_cases(_parse_toml(text))
        grids = [_axes(_inherited(shared, case) | case) for case in cases]
        if (n := sum(math.prod(map(len, axes.values())) for axes in grids)) > MAX_POINTS:
            raise ValueError(f"its grid has {n:,} points, over the limit of {MAX_POINTS:,}")
        combinations = [
            dict(zip(axes, values, strict=True), case=number)
            for number, axes in enumerate(grids, 1)
            for values in itertools.product(*axes.values())
        ]
        points = []
        for values in _without_foreign_options(combinations):
            with prefixed_errors(f"in case {values['case']}, " if len(cases) > 1 else ""):
                points.append(_point(values))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"in the study: {error}") from None
    points = _with_common_settings(points)
    return points, _distinguishing_names([point.settings for point in points])


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        # ASCII escapes reveal a curly quote or a no-break space.
        raise ValueError(
            f'{line[:80]!a} is not TOML: {error}. Write lines like lam = 0.1 or target = "sine"'
        ) from None


def _option_name(key: str) -> str:
    name = key.lower().replace("-", "_")
    return ALIASES.get(name, name)


def _shared_keys_and_cases(document: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The keys that all cases share, and those of each. A file with no [[case]] has one case."""
    tables = [document.pop(key) for key in list(document) if _option_name(key) == "case"]
    cases = [each for table in tables for each in (table if isinstance(table, list) else [table])]
    if not all(isinstance(case, dict) for case in cases):
        raise ValueError("a case must be a table: write [[case]] on a line above its keys")
    cases = [_flattened(case) for case in cases]
    if any(name in case for case in cases for name in RunConfig.SHARED):
        raise ValueError("runs and seed are for the whole study; put them above the first [[case]]")
    return _flattened(document), cases or [{}]


def _flattened(document: dict[str, Any]) -> dict[str, Any]:
    """All keys in one dictionary. Tables such as [problem] only group them for the reader."""
    flat: dict[str, Any] = {}
    for outer, content in document.items():
        for key, value in content.items() if isinstance(content, dict) else [(outer, content)]:
            if (name := _option_name(key)) not in KEYS:
                raise ValueError(f"{name!r} is not one of the keys {', '.join(KEYS)}")
            if name in flat:
                raise ValueError(f"{name} is given twice")
            flat[name] = value
    return flat


def _inherited(shared: dict[str, Any], case: dict[str, Any]) -> dict[str, Any]:
    """The shared keys, less those for other inputs, outputs or step sizes than the case's."""
    dropped = set(RELATIVE_STEPS) if "gamma" in case else set()
    if case.keys() & RELATIVE_STEPS:
        dropped.add("gamma")
    about_inputs = set(itertools.chain(INPUT_OPTIONS, *INPUT_OPTIONS.values()))
    for source in INPUT_OPTIONS.keys() & case.keys():
        dropped |= about_inputs - {source, *INPUT_OPTIONS[source]}
    for name, replaced in REPLACED_BY.items():
        if name in case:
            dropped |= set(replaced)
        elif case.keys() & replaced and name not in INPUT_OPTIONS:
            dropped |= {name, "discount"} if name == "reward" else {name}
    return {name: value for name, value in shared.items() if name not in dropped}


def _axes(keys: dict[str, Any]) -> dict[str, list[Any]]:
    """The checked values of each key, as a list even if there is one."""
    if "t" not in keys:
        raise ValueError("it needs t, the last step, like t = 1e6")
    return {name: KEYS[name].from_toml(name, value) for name, value in keys.items()}


def _without_foreign_options(combinations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Where kinds of learner are compared, drop the options that each does not take.

    Combinations that differed only in those become one.
    """
    kinds = [values.get("learner", "descent") for values in combinations]
    if len(set(kinds)) == 1:
        return combinations
    distinct = {}
    for values, kind in zip(combinations, kinds, strict=True):
        foreign = set().union(*LEARNER_KEYWORDS.values()) - LEARNER_KEYWORDS[kind]
        own = {name: value for name, value in values.items() if name not in foreign}
        distinct[repr(own)] = own
    return list(distinct.values())


def _point(values: dict[str, Any]) -> StudyPoint:
    config = ExperimentConfig.from_values(values)
    problem, learner = config.build()
    label = {"label": values["label"]} if "label" in values else {}
    settings = {
        name: None if value is None else KEYS[name].in_table(value)
        for name, value in config.settings(learner).items()
    }
    return StudyPoint(label | settings, problem, learner, config.run.keywords(), config.run)


def _with_common_settings(points: list[StudyPoint]) -> list[StudyPoint]:
    """Give each point every setting that any has, and its `last_t` if the points differ in that."""
    ends = [int(point.run.times.max()) for point in points]
    if len(set(ends)) > 1:
        for point, end in zip(points, ends, strict=True):
            point.settings["last_t"] = end
    blank = dict.fromkeys(name for point in points for name in point.settings)
    return [point._replace(settings=blank | point.settings) for point in points]


def _distinguishing_names(settings: list[dict[str, Any]]) -> list[str]:
    """The settings to show, so that no two points that differ look the same.

    These are the label, or without labels each setting that has several values. Others are added
    only as far as they tell further points apart, with the learner and the inputs first.
    """

    def n_distinct(names: list[str]) -> int:
        return len({tuple(str(each[name]) for name in names) for each in settings})

    def varies(name: str) -> bool:
        # None means that a setting does not apply, except that it is the default learner.
        values = {str(each[name]) for each in settings}
        return len(values if name == "learner" else values - {"None"}) > 1

    names = list(settings[0])
    chosen = ["label"] if "label" in names else list(filter(varies, names))
    for name in sorted(names, key=lambda name: name not in ("learner", *INPUT_OPTIONS)):
        is_blank = (all(each[k] is None for k in chosen) for each in settings)
        fills_a_blank = name == "learner" and name not in chosen and varies(name) and any(is_blank)
        if fills_a_blank or n_distinct([*chosen, name]) > n_distinct(chosen):
            chosen.append(name)
    return [name for name in names if name in chosen]
