"""Whatever a release stored still loads, and does what it did then."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import released

import mixfast as mf

# scikit-learn warns of a pickle from any other version of itself.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")

FOLDER = Path(__file__).parent / "stored" / "release-1"
OBJECTS, NAMES, EXPECTED = (
    pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    for name in ("objects", "names", "expected")
)


def assert_agree(found, expected):
    if isinstance(expected, dict):
        for key, each in expected.items():
            assert_agree(found[key], each)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_agree(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11)
    elif (str(found), str(expected)) != ("tiled", "direct"):  # "auto" has gained an engine.
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", OBJECTS)
def test_a_pickle_does_what_it_did(name):
    assert_agree(released.behaviour(pickle.loads(OBJECTS[name])), EXPECTED[name])


@pytest.mark.parametrize("name", OBJECTS)
def test_a_loaded_pickle_can_be_pickled_again(name):
    again = pickle.loads(pickle.dumps(pickle.loads(OBJECTS[name])))
    assert_agree(released.behaviour(again), EXPECTED[name])


def test_pickled_classes_and_functions():
    current = released.all_names()
    assert [name for name, each in NAMES.items() if pickle.loads(each) is not current[name]] == []


def test_a_seed_keeps_its_draws():
    assert_agree(released.first_draws(), EXPECTED["draws"])


@pytest.mark.parametrize("name", released.SIMULATIONS)
def test_a_checkpoint_resumes_in_mid_run(name, tmp_path):
    folder = shutil.copytree(FOLDER / f"checkpoint-{name}", tmp_path / "work")
    with np.load(folder / "run-000001.npz") as run:
        assert any(member.startswith("model.") for member in run)
    # The first run is finished, so only the second asks for a block of this size.
    counter = released.Interrupting(calls=2)
    result = released.simulation(name, counter, folder)
    assert counter.calls == 1
    assert_agree(released.behaviour(result), EXPECTED[f"checkpoint: {name}"])


def test_a_run_on_the_direct_engine_moves_on_to_a_faster_one(tmp_path):
    folder = shutil.copytree(FOLDER / "checkpoint-direct", tmp_path / "work")
    released.simulation("direct", released.target, folder)
    with np.load(folder / "run-000001.npz") as run:
        assert b'"provisional": true' in run["header"].tobytes()


def test_a_fitted_model_predicts_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(mf.limits, "direct_hours", mf.limits.direct_hours)
    assert_agree(released.uses_of_fitted(FOLDER / "fitted.npz", tmp_path), EXPECTED["fitted"])


@pytest.mark.parametrize("name", OBJECTS)
def test_a_new_pickle_names_no_private_module(name):
    stored = pickle.dumps(pickle.loads(OBJECTS[name]), protocol=0)
    assert set(re.findall(rb"mixfast[\w.]*\._\w+", stored)) <= {b"mixfast._pickle"}
