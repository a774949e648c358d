"""Formatting the reports that the commands print."""

import decimal
import math

from mixfast.mixing import Envelope


def rounded_up(number: float, below: float = math.inf) -> str:
    """Round a bound upwards, to four digits or as many as keep it under `below`."""
    for digits in range(4, 18):
        shown = decimal.Context(digits, decimal.ROUND_CEILING).create_decimal(repr(number))
        if shown < below:
            break
    return f"{float(shown):.{digits}g}"


def envelope_line(envelope: Envelope) -> str:
    D, r = rounded_up(envelope.D), rounded_up(envelope.r, below=1)
    unproven = "observed, not proven" if envelope.observed else "numerically checked"
    basis = "proven" if envelope.proven else unproven
    return f"Envelope: {envelope.kind}_t <= {D} * {r}^t ({basis})"
