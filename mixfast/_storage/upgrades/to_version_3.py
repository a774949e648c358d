"""The upgrade of a document from format version 2 to version 3."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mixfast._storage import NOT_RECORDED, AnyOf, Document

# The keys that versions 1 and 2 had for a checkpoint's settings, where they differ from today's.
RENAMED_SETTINGS = {
    "the chain": "chain",
    "the start": "start",
    "the chain's marginal": "marginal",
    "the tail of the chain's marginal": "marginal_tail",
    "the copula": "copula",
    "the process": "process",
    "the target": "target",
    "the noise's law": "noise_law",
    "the noise's scale": "noise_scale",
    "the kernel": "kernel",
    "C_K": "c_k_squared",
    "the domain": "domain",
    "the initial function": "initial_function",
    "the engine": "engine",
}
# The settings that version 3 added. It also added `noise_sampler`, but that was None, the default.
ADDED_SETTINGS = ("target_tail", "noise_scale_tail", "kernel_tail", "target_norm", "first_error")
# The half-widths of the normal law's intervals, at the six levels that version 2 tracked.
_NORMAL_WIDTHS = (
    *(0.2533471031357997, 0.6744897501960817, 1.2815515655446004),
    *(1.6448536269514722, 1.959963984540054, 2.5758293035489004),
)
# In a ledger, in place of a number of rows that was not kept.
_UNCOUNTED_ROWS = 2**50


def upgrade(document: Document) -> Document:
    # The metadata are JSON text in a file, and a dictionary in a pickle.
    if isinstance(metadata := document.get("metadata"), dict):
        document = document | {"metadata": _metadata(metadata)}
    elif isinstance(metadata, str):
        document = document | {"metadata": json.dumps(_metadata(json.loads(metadata)))}
    match document["kind"]:
        case "learner" | "rls" if document["model"]:
            return document | {"model": _model(document["model"])}
        case "forecaster" | "forecasters":
            return _forecaster(document)
        case "simulation" if document["learners"]:
            kept = {run: upgrade(each) for run, each in document["learners"].items()}
            return document | {"learners": kept}
        case "checkpoint":
            renamed = {RENAMED_SETTINGS.get(k, k): v for k, v in document["settings"].items()}
            if renamed.get("engine") == "direct":
                # "auto" has faster engines for such kernels now. Stored runs go on as they began.
                renamed["engine"] = AnyOf(("direct", "sum", "adaptive"))
            return document | {"settings": dict.fromkeys(ADDED_SETTINGS, NOT_RECORDED) | renamed}
        case "run":
            return _run(document)
    return document


def _model(model: Document) -> Document:
    """Version 2 did not follow the least output, repeats or excursions. RLS had no monomials."""
    if "engine" not in model:
        return {"n_monomials": 0, "output_names": None} | model
    added: Document = {}
    if model["method"] == "direct":
        added = {"least_value": 0, "merge_wait": 1, "new_inputs": None}
    if "largest_y" in model["engine"]:
        added["excursion"] = [0, 0, 0]
    return model | {"engine": added | model["engine"]}


def _run(run: Document) -> Document:
    added: Document = {
        "uncertainties": np.zeros_like(run["errors"]),
        "observed": None,
        "checksums": np.empty((0, 6)),
        "range_count": [0, 0, -1],
    }
    if "model" not in run:
        return added | run | {"n_seen": 0, "model": None, "origin": None}
    model, origin = _model(run["model"]), run["origin"]
    # A KernelLearner's model has n_seen in the state of its engine.
    n_seen = model.get("engine", model)["n_seen"]
    origin = origin | {"children": NOT_RECORDED}
    return added | run | {"n_seen": n_seen, "model": model, "origin": origin}


def complete_checkpoint_settings(
    settings: Document, errors_of_first_run: Callable[[], Mapping[int, Any]]
) -> Document:
    """Take the error of f_1 from a run that measured at t = 1, since the settings lacked it."""
    if settings.get("first_error") != NOT_RECORDED:
        return settings
    errors = errors_of_first_run().get(1)
    return settings if errors is None else settings | {"first_error": errors[2]}


def _forecaster(document: Document) -> Document:
    """Add the bounds, and what version 3 records of the rows.

    Each member of a set has a `format` of its own, and is upgraded as the set unpacks it.
    """
    document = document | {"settings": {"bounds": "auto"} | document["settings"]}
    if document["kind"] == "forecasters" or document["model"] is None:
        return document
    bookmark = document["bookmark"] and _forecaster_state(document["bookmark"])
    return _forecaster_state(document) | {"bookmark": bookmark}


def _forecaster_state(state: Document) -> Document:
    """A state with no checksums of its rows, no ranges of its columns, and no change of clocks."""
    clock = {"follows": True, "latest": None}
    unrecorded: Document = {"ledger": None, "ranges": [], "clock": clock}
    ensemble = state["model"]["mixture"]
    ensemble = ensemble | {
        "n_negative": int(_ensemble_saw_negative(ensemble)),
        "standings": _scores_with_shrunk_widths(ensemble["standings"]),
    }
    return unrecorded | state | {"model": state["model"] | {"mixture": ensemble}}


def _ensemble_saw_negative(ensemble: Document) -> bool:
    """Judged by the baselines, which keep some values as given, and a lowest one that decays."""
    baselines = ensemble["baselines"]
    scale = baselines["series"]["scales"]["0"]
    latest = [each.get("latest", []) for each in baselines["predictors"].values()]
    return bool((np.concatenate([[scale["lowest"], scale["origin"]], *latest]) < 0).any())


def _scores_with_shrunk_widths(scores: Document) -> Document:
    """One early miss could triple a width, so each is shrunk towards the normal law's.

    A width keeps half of its logarithm if it rests on 300 scores.
    """
    normal, counts = np.array(_NORMAL_WIDTHS), scores["counts"][:, None]
    # A damaged file gives NaN here, and is refused when it is checked.
    with np.errstate(all="ignore"):
        widths = normal * (scores["widths"] / normal) ** (counts / (counts + 300))
    return scores | {"widths": widths}


def _metadata(metadata: Document) -> Document:
    """What `mixfast fit` and `mixfast forecast` keep in a model's metadata.

    They kept no checksums of the rows, and those cannot be made afterwards. So the record of the
    rows has only the last "targets", and each ledger has an unknown number of rows.
    """
    metadata = dict(metadata)
    if isinstance(fit := metadata.get("mixfast fit"), dict):
        metadata["mixfast fit"] = _fit_record(fit)
    if isinstance(settings := metadata.get("mixfast forecast"), dict):
        # Version 1 may have only the target and the features.
        unstated = dict.fromkeys(("time", "spelling", "by", "decimal", "zone", "every"))
        metadata["mixfast forecast"] = unstated | {"missing": [], "not_missing": []} | settings
    if (targets := metadata.pop("mixfast forecast: latest values", None)) is not None:
        metadata["mixfast forecast: rows"] = {"targets": targets}
    if isinstance(period := metadata.get("mixfast forecast: last period"), dict):
        metadata["mixfast forecast: last period"] = _last_period(period)
    return metadata


def _fit_record(record: Document) -> Document:
    """Version 1 lacks "missing" and "last_time", which is a pair of an instant and a clock time."""
    record = dict(record)
    last_time, opening = record.pop("last_time", None), record.pop("opening", None)
    added = {
        "missing": [],
        "not_missing": [],
        **dict.fromkeys(("decimal", "sep", "time", "spelling")),
        "rows": {"targets": record.get("recent"), "opening": opening},
        "ledger": _ledger_without_checksums(last_time[0]) if last_time else None,
        "times": [last_time] if last_time else [],
    }
    return added | record


def _last_period(period: Document) -> Document:
    """Version 2 has one slack, and has sums only for a period that it has not learnt."""
    if "slack" not in period:
        return period
    return {
        **{key: period[key] for key in ("last", "sums", "counts")},
        "slacks": [period["slack"]] if period["slack"] else [],
        "is_learnt": period["sums"] is None,
        "ledger": _ledger_without_checksums(period["last"]),
    }


def _ledger_without_checksums(last_instant: int) -> list[list[int]]:
    return [[last_instant], [_UNCOUNTED_ROWS], [0]]


def digest_of_first_rows(values: np.ndarray) -> str:
    """The "opening" that versions 1 and 2 of `fit` kept of their last file."""
    return hashlib.sha256(repr(values[:20].tolist()).encode()).hexdigest()[:16]
