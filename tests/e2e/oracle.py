"""ONNX Runtime as the judge of a model."""

import numpy as np
import onnx
import onnxruntime

from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs


def check_against_onnxruntime(path, model, inputs, rtol=1e-4, atol=1e-5):
    onnx.save(model, path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    expected = dict(zip(names, session.run(None, inputs), strict=True))
    actual = run_model(path, inputs)
    for name in [name for name, array in expected.items() if array.dtype == object]:
        np.testing.assert_array_equal(actual.pop(name).astype(str), expected.pop(name).astype(str))
    assert_same_outputs(actual, expected, rtol=rtol, atol=atol)
