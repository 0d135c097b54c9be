"""Single nodes with seeded shapes and attributes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from loadtest.model_folder import save_arrays
from tests.e2e.binary import attempt, run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.graphs import write_model
from tests.e2e.nodes import assert_matches_peer, floats
from tests.e2e.operator_draws import DRAWS

TRIALS = 20


def single_node(op, arrays, attributes, output_count=1, *, all_inputs):
    """The model and its inputs. Operands after the first are weights, unless `all_inputs`."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(arrays)]
    named = {name: array for name, array in zip(names, arrays, strict=True) if name}
    inputs = named if all_inputs else {"x0": arrays[0]}
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            # ONNX Runtime must know at load how many sizes a Resize has.
            array.shape if op == "Resize" and name != "x0" else [None] * array.ndim,
        )
        for name, array in inputs.items()
    ]
    weights = [numpy_helper.from_array(a, n) for n, a in named.items() if n not in inputs]
    node = helper.make_node(op, names, [f"y{i}" for i in range(output_count)], **attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], op, declared, results, weights)
    return helper.make_model(
        graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]
    ), inputs


@pytest.mark.parametrize("operands", ["constant", "inputs"])
@pytest.mark.parametrize("draw", DRAWS)
def test_operator(tmp_path, draw, operands):
    rng = np.random.default_rng(len(operands))
    for _ in range(TRIALS):
        node = draw(rng)
        print(node[0], [np.shape(array) for array in node[1]], node[2])
        model, inputs = single_node(*node, all_inputs=operands == "inputs")
        onnx.save(model, tmp_path / "model.onnx")
        assert_matches_peer(tmp_path / "model.onnx", inputs)


@pytest.mark.parametrize("draw", DRAWS)
def test_an_empty_operand_gives_a_result_or_an_error(tmp_path, draw):
    rng = np.random.default_rng(0)
    op, arrays, *rest = draw(rng)
    for axis in range(arrays[0].ndim):
        emptied = [np.take(arrays[0], [], axis), *arrays[1:]]
        model, inputs = single_node(op, emptied, *rest, all_inputs=True)
        onnx.save(model, tmp_path / "model.onnx")
        save_arrays(tmp_path / "in.npz", inputs)
        result = attempt("run", tmp_path / "model.onnx", "--inputs", tmp_path / "in.npz")
        assert result.returncode == 0 or (result.returncode == 1 and "at node" in result.stderr)


def test_an_average_counts_uneven_padding(tmp_path):
    x = floats(np.random.default_rng(0), 2, 3, 13, 10)
    model = write_model(
        tmp_path / "model.onnx",
        """g (float[a, b, c, d] x) => (float[?, ?, ?, ?] y) {
            y = AveragePool<kernel_shape = [4, 2], dilations = [1, 2], pads = [2, 1, 3, 0],
                            count_include_pad = 1>(x)
        }""",
    )
    padded = np.pad(x, [(0, 0), (0, 0), (2, 3), (1, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 3), axis=(2, 3))
    expected = {"y": windows[..., ::2].mean(axis=(-2, -1))}
    assert_same_outputs(run_model(model, {"x": x}), expected, rtol=1e-4, atol=1e-5)
