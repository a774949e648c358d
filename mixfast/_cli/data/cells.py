"""SQL that reads a cell's text as a number."""

import re

from mixfast._lib.checks import LARGEST

PADDING = " \t\r\n\f\v\N{NO-BREAK SPACE}"
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "none")


def number(place: int, decimal: str) -> str:
    """NaN for an empty cell, and infinity for other text that is not a number."""

    def matches(pattern: str) -> str:
        return f"regexp_full_match(c{place}, '[{PADDING}]*({pattern})[{PADDING}]*', 'i')"

    plain = f"c{place}"
    for old, new in {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", decimal: "."}.items():
        plain = f"replace({plain}, '{old}', '{new}')"
    # DuckDB's cast alone would also take 2024_01 and +-1.
    return f"""CASE
        WHEN {matches(_pattern(decimal))} THEN coalesce(TRY_CAST({plain} AS DOUBLE), 'inf')
        WHEN c{place} IS NULL OR {matches("|".join(EMPTY))} THEN 'nan'::DOUBLE
        WHEN {matches("true")} THEN 1
        WHEN {matches("false")} THEN 0
        ELSE 'inf'::DOUBLE END"""


def why_not_a_number(text: str, decimal: str) -> str:
    """Completes "... which is not"."""
    other = "." if decimal == "," else ","
    if re.fullmatch(_pattern(decimal), text):
        return f"within the limit of {LARGEST:g}; rescale the column"
    if re.fullmatch(_pattern(other), text):
        return (
            f"a number. If {other!r} is the decimal mark, pass --decimal {other} but if it "
            "separates thousands, remove it"
        )
    if re.fullmatch(_pattern(decimal), re.sub(rf"(?<=\d)[{other}'\s](?=\d{{3}})", "", text)):
        return "a plain number; remove the marks that separate thousands"
    return "a finite number; correct it, or leave the cell empty"


def _pattern(decimal: str) -> str:
    sign = "[-+\N{MINUS SIGN}]?"
    return f"{sign}([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE]{sign}[0-9]+)?"
