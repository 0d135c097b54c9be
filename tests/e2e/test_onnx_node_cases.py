"""ONNX's own operator cases: each gives the right answer or is refused at load, by name."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from loadtest.model_folder import load_arrays, save_arrays
from tests.e2e.binary import attempt
from tests.e2e.checks import assert_same_outputs

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
# Raise it as operators are added.
LEAST_PASSING = 600


def read_tensors(case, kind, declarations):
    """None unless all are tensors that an .npz file can hold."""
    arrays = {}
    for index, declaration in enumerate(declarations):
        if not declaration.type.HasField("tensor_type"):
            return None
        array = numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{kind}_{index}.pb"))
        if array.dtype == object:
            array = np.char.encode(array.astype(str))
        if array.dtype.kind not in "biufS" or array.dtype.isbuiltin == 2:
            return None
        arrays[declaration.name] = array
    return arrays


def passes(case, folder):
    model = case / "model.onnx"
    graph = onnx.load(model).graph
    inputs = read_tensors(case, "input", graph.input)
    expected = read_tensors(case, "output", graph.output)
    load = attempt("inspect", model)
    if load.returncode != 0:
        assert load.returncode == 1, load.stderr
        assert re.search(r"(node|value|input|output) '", load.stderr), load.stderr
        return False
    if inputs is None or expected is None:
        return False
    save_arrays(folder / "in.npz", inputs)
    result = attempt("run", model, "--inputs", folder / "in.npz", "--outputs", folder / "out.npz")
    assert result.returncode == 0, result.stderr
    outputs = load_arrays(folder / "out.npz")
    for name in [name for name, array in expected.items() if array.dtype.kind == "S"]:
        np.testing.assert_array_equal(outputs.pop(name).astype("S"), expected.pop(name))
    assert_same_outputs(outputs, expected, rtol=1e-3, atol=1e-5)
    return True


def test_no_case_gives_a_wrong_answer(tmp_path):
    passing, failures = 0, []
    for case in sorted(CASES.iterdir()):
        try:
            passing += passes(case, tmp_path)
        except AssertionError as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert passing >= LEAST_PASSING
