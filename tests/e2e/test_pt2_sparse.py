"""Each sparse operator against its dense equivalent, on seeded entries in any order."""

import numpy as np
import pytest

from loadtest.model_folder import ModelFolder, save_arrays
from tests.e2e.binary import stator
from tests.e2e.checks import assert_mentions, assert_same_outputs
from tests.e2e.paths import FIXTURE_ROOT
from tests.e2e.server import serve

SPARSE = ModelFolder(FIXTURE_ROOT / "sparse")
SHAPE = (5, 7)


def request(rng, x_entries, y_entries):
    def entries(count):
        indices = np.stack([rng.integers(size, size=count) for size in SHAPE])
        return indices, rng.uniform(-1, 1, count).astype(np.float32)

    arrays = (*entries(x_entries), *entries(y_entries), rng.random((7, 9), np.float32))
    return dict(zip(("x.indices", "x.values", "indices", "values", "dense"), arrays, strict=True))


def densify(indices, values, shape=SHAPE):
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, tuple(indices), values)
    return dense


def dense_answers(inputs):
    x, y = (
        densify(inputs["x.indices"], inputs["x.values"]),
        densify(inputs["indices"], inputs["values"]),
    )
    dense, grid = inputs["dense"], inputs["dense"][:, :5].T
    merged = np.unique(inputs["indices"], axis=1)
    both = np.unique(np.hstack([inputs["x.indices"], merged]), axis=1)
    return {
        "dense": x,
        "indices": merged,
        "values": y[tuple(merged)],
        "product": x @ dense,
        "merged_product": y @ dense,
        "sum.indices": both,
        "sum.values": (x + 2 * y)[tuple(both)],
        "transposed": y.T @ grid,
        "scaled": y * grid * 3,
        "masked.indices": merged,
        "masked.values": grid[tuple(merged)],
        "cube.indices": np.vstack([merged, merged[:1] % 2]),
        "cube.values": y[tuple(merged)],
        "rows": np.outer(y.sum(1), dense[0]),
    }


@pytest.mark.parametrize("form", ["saved", "newest"])
def test_sparse_equals_dense(form):
    rng = np.random.default_rng(0)
    counts = [(0, 0), (0, 3), (3, 0), (1, 1), *rng.integers(90, size=(60, 2))]
    with serve(SPARSE.archive(form), "--workers", 1) as server:
        for x_entries, y_entries in counts:
            inputs = request(rng, x_entries, y_entries)
            outputs = server.infer(form, inputs)
            assert_same_outputs(outputs, dense_answers(inputs), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"x.indices": np.array([[1, 5], [0, 0]])},
            "entry 1 at (5, 0) is outside the shape [5, 7]",
        ),
        ({"indices": np.array([[0, 0], [-1, 0]])}, "entry 0 at (0, -1"),
        ({"x.values": np.zeros(3, np.float32)}, "expected indices of shape [2, 3]"),
    ],
)
def test_bad_entries_are_named(tmp_path, change, cause):
    save_arrays(tmp_path / "in.npz", request(np.random.default_rng(0), 2, 2) | change)
    result = stator("run", SPARSE.archive("saved"), "--inputs", tmp_path / "in.npz", status=1)
    assert_mentions(result.stderr, *change, cause)
