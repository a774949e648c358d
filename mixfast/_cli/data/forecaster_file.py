"""A forecaster with its columns' names, as `forecast` saves it in the forecaster's metadata."""

import dataclasses
from pathlib import Path

from mixfast import Forecaster
from mixfast._cli.data.model_file import load_kind

KEY = "mixfast forecast"


@dataclasses.dataclass
class Columns:
    target: str
    features: list[str]
    # A digest of the first rows of the file that was learnt last.
    opening: str = ""

    def __post_init__(self) -> None:
        if self.target.strip().casefold() in map(str.casefold, self.features):
            raise ValueError("the target cannot be its own feature; its earlier values are used")
        if len(set(map(str.casefold, self.features))) < len(self.features):
            raise ValueError("--features names a column twice")

    @property
    def names(self) -> list[str]:
        return [self.target, *self.features]

    def has_names_of(self, other: "Columns") -> bool:
        return list(map(str.casefold, self.names)) == list(map(str.casefold, other.names))


def save_forecaster(forecaster: Forecaster, columns: Columns, path: Path) -> None:
    forecaster.metadata[KEY] = dataclasses.asdict(columns)
    forecaster.save(path)


def load_forecaster(path: Path) -> tuple[Forecaster, Columns | None]:
    """One that was saved from Python names no columns."""
    forecaster = load_kind(path, Forecaster)
    if KEY not in forecaster.metadata:
        return forecaster, None
    try:
        return forecaster, Columns(**forecaster.metadata[KEY])
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"cannot load {path}: its columns are damaged: {error}") from None
