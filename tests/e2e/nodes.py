"""Models of a few nodes, built from arrays, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from loadtest.peer import ERRORS_ONLY
from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"


class Constant:
    """Marks an input of `one_node` as a weight."""

    def __init__(self, array, dtype=None):
        self.array = np.asarray(array, dtype)


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def declare(name, dtype, shape):
    dtype = np.dtype(object) if np.dtype(dtype).kind == "U" else np.dtype(dtype)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def save_graph(path, nodes, inputs, constants, outputs, ml_opset=3):
    """`inputs` are declarations, `constants` arrays by name and `outputs` names."""
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    opsets = {"": 20, ML: ml_opset, MICROSOFT: 1}
    model = helper.make_model(
        helper.make_graph(nodes, "graph", inputs, results, weights),
        ir_version=9,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )
    onnx.save(model, path)
    return path


def one_node(folder, domain, op_type, operands, outputs=("y",), ml_opset=3, **attributes):
    """A model whose node is named "subject", and its inputs. Their first axis has any size."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    named = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    constants = {name: x.array for name, x in named.items() if isinstance(x, Constant)}
    inputs = {name: x for name, x in named.items() if name not in constants}
    declarations = [
        declare(name, x.dtype, [None, *x.shape[1:]][: x.ndim]) for name, x in inputs.items()
    ]
    node = helper.make_node(op_type, names, outputs, "subject", domain=domain, **attributes)
    path = folder / "model.onnx"
    return save_graph(
        path, [node], declarations, constants, filter(None, outputs), ml_opset
    ), inputs


def plain_session(model):
    """ONNX Runtime running the nodes as they stand."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def peer_outputs(session, inputs):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_same_answers(actual, expected, **tolerances):
    """Like assert_same_outputs, and strings may be str or bytes, of any width."""

    def split(outputs):
        numbers = {name: x for name, x in outputs.items() if x.dtype.kind not in "OSU"}
        strings = {
            name: (x.shape, [s.decode() if isinstance(s, bytes) else s for s in x.flat])
            for name, x in outputs.items()
            if name not in numbers
        }
        return numbers, strings

    (numbers, strings), (expected_numbers, expected_strings) = split(actual), split(expected)
    assert strings == expected_strings
    assert_same_outputs(numbers, expected_numbers, **tolerances)


def assert_matches_peer(model, inputs, rtol=1e-4, atol=1e-5):
    expected = peer_outputs(plain_session(model), inputs)
    assert_same_answers(run_model(model, inputs), expected, rtol=rtol, atol=atol)
