"""Users' tables: reading text and Parquet files, and learning or forecasting their columns.

The command line uses only the names below. They take plain dataclasses of options, and return
results with `notes` for the report. Error messages name the flag that settles the matter.
DuckDB and pandas are slow to import, so they are imported only inside the functions that use them.
"""

from mixfast._tables.dates.conversions import checked_zone
from mixfast._tables.fitting.learner import Band, FitResult, TableLearner
from mixfast._tables.fitting.preprocessing import Preprocessing
from mixfast._tables.forecasting.forecaster import ForecastOptions, TableForecaster
from mixfast._tables.forecasting.results import SeriesForecast, TableForecast
from mixfast._tables.options import ALL_ROWS, ReadOptions, ResumeOptions, SeriesSpec
from mixfast._tables.series.periods import checked_period
from mixfast._tables.series.single import read_longest_stretch

__all__ = [
    "ALL_ROWS",
    "Band",
    "FitResult",
    "ForecastOptions",
    "Preprocessing",
    "ReadOptions",
    "ResumeOptions",
    "SeriesForecast",
    "SeriesSpec",
    "TableForecast",
    "TableForecaster",
    "TableLearner",
    "checked_period",
    "checked_zone",
    "read_longest_stretch",
]
