"""Converted scikit-learn, XGBoost and LightGBM models give their own library's answers."""

import random
import shutil

import numpy as np
import onnx
import pytest

from loadtest.model_folder import load_arrays
from tests.e2e.binary import attempt, inspect_model, run_model
from tests.e2e.nodes import assert_same_answers
from tests.e2e.paths import CLASSICAL_MODELS
from tests.e2e.server import serve

TOLERANCES = {"rtol": 1e-4, "atol": 1e-5}
MUTANTS_PER_FILE = 12


def sample(name):
    model = CLASSICAL_MODELS[name]
    return load_arrays(model.with_suffix(".in.npz")), load_arrays(model.with_suffix(".out.npz"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("classical")
    for name, model in CLASSICAL_MODELS.items():
        (repository / name / "1").mkdir(parents=True)
        shutil.copy(model, repository / name / "1" / "model.onnx")
    with serve("--model-repository", repository, "--workers", 1) as running:
        yield running


@pytest.mark.parametrize("name", CLASSICAL_MODELS)
def test_run_matches_the_library(name):
    inputs, expected = sample(name)
    assert_same_answers(run_model(CLASSICAL_MODELS[name], inputs), expected, **TOLERANCES)


@pytest.mark.parametrize("name", CLASSICAL_MODELS)
def test_any_rows_are_served_alike(server, name):
    inputs, expected = sample(name)
    for rows in ([3], np.arange(300) % 21, [20, 0], np.arange(8)):
        request = {
            key: np.char.encode(x[rows]).astype(object) if x.dtype.kind == "U" else x[rows]
            for key, x in inputs.items()
        }
        answers = {key: y[rows] for key, y in expected.items()}
        assert_same_answers(server.infer(name, request), answers, **TOLERANCES)


# The converter spells neighbour search out with loops and flat indices.
@pytest.mark.parametrize("name", [name for name in CLASSICAL_MODELS if "knn" not in name])
def test_rows_are_independent(name):
    assert inspect_model(CLASSICAL_MODELS[name])["rows_independent"]


def mutate(attribute, rng):
    lists = [x for x in (attribute.ints, attribute.floats, attribute.strings) if x]
    number = rng.choice((-1, 0, 1, 2, 5, 2**31, 2**62))
    if not lists:
        attribute.i, attribute.s = number, b"LOGISTIC"
    elif lists[0] is attribute.strings or rng.random() < 0.3:
        del lists[0][rng.randrange(len(lists[0])) :]
    else:
        lists[0][rng.randrange(len(lists[0]))] = number


@pytest.mark.parametrize("name", CLASSICAL_MODELS)
def test_mutated_attribute_is_run_or_refused(tmp_path, name):
    rng = random.Random(name)
    for _ in range(MUTANTS_PER_FILE):
        model = onnx.load(CLASSICAL_MODELS[name])
        attribute = rng.choice([a for node in model.graph.node for a in node.attribute])
        mutate(attribute, rng)
        onnx.save(model, tmp_path / "mutant.onnx")
        request = CLASSICAL_MODELS[name].with_suffix(".in.npz")
        result = attempt("run", tmp_path / "mutant.onnx", "--inputs", request)
        assert result.returncode in (0, 1), f"{attribute}: {result.stderr}"
        assert result.returncode == 0 or result.stderr, attribute
