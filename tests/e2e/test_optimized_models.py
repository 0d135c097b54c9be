"""Fixtures after ONNX Runtime's optimisers and quantisers have rewritten them."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.e2e.binary import inspect_model, run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.nodes import peer_outputs, plain_session
from tests.e2e.paths import FIXTURES
from tests.e2e.samples import fixture_cases

BERT_LAYERS, BERT_HEADS, BERT_WIDTH = 2, 3, 36
# Seven-bit weights, since without VNNI ONNX Runtime's sums of eight-bit products saturate.
SEVEN_BITS = {"reduce_range": True}


def fuse_transformer(source, target, multi_head=False):
    options = FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    fused = optimizer.optimize_model(str(source), "bert", BERT_HEADS, BERT_WIDTH, options, 0)
    fused.save_model_to_file(str(target))


def fuse_multi_head(source, target):
    fuse_transformer(source, target, multi_head=True)


def save_extended(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def halve(source, target):
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(target))


def quantize_dynamically(source, target):
    # It cannot infer the types that fused operators give.
    assumed = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, extra_options=assumed, **SEVEN_BITS)


def quantize_statically(name):
    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.rest = (inputs for inputs, _ in fixture_cases(name))

        def get_next(self):
            return next(self.rest, None)

    def quantize(source, target):
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, target, Samples(), activation_type=unsigned, **SEVEN_BITS
        )

    return quantize


def rewritten(folder, name, rewrites, operators):
    model = FIXTURES[name].model("legacy")
    for index, rewrite in enumerate(rewrites):
        source, model = model, folder / f"{index}.onnx"
        rewrite(source, model)
    assert set(operators.split()) <= {node.op_type for node in onnx.load(model).graph.node}
    return model


def assert_attention_is_fused(model):
    steps = Counter(step["op"] for step in inspect_model(model)["steps"])
    assert steps["Attention"] == BERT_LAYERS
    assert not steps.keys() & {"Softmax", "Transpose"}


@pytest.mark.parametrize(
    ("name", "rewrite", "operators"),
    [
        ("bert", fuse_transformer, "EmbedLayerNormalization Attention SkipLayerNormalization"),
        ("bert", fuse_multi_head, "MultiHeadAttention BiasGelu"),
        ("bert", save_extended, "BiasGelu"),
        ("gpt2", save_extended, "FastGelu"),
        ("llama", save_extended, "QuickGelu"),
        ("mlp", save_extended, "FusedGemm"),
        ("mobilenet", save_extended, "FusedConv"),
    ],
)
def test_optimized_model_matches_pytorch(tmp_path, name, rewrite, operators):
    model = rewritten(tmp_path, name, [rewrite], operators)
    for inputs, expected in fixture_cases(name):
        assert_same_outputs(run_model(model, inputs), expected)
    if name == "bert":
        assert_attention_is_fused(model)
        assert inspect_model(model)["rows_independent"]


def test_fused_model_in_half_precision_matches_pytorch(tmp_path):
    model = rewritten(tmp_path, "bert", [fuse_transformer, halve], "Attention")
    for inputs, expected in fixture_cases("bert"):
        assert_same_outputs(run_model(model, inputs), expected, rtol=1e-2, atol=1e-2)
    assert_attention_is_fused(model)


@pytest.mark.parametrize(
    ("name", "rewrites", "operators"),
    [
        (
            "bert",
            [fuse_transformer, quantize_dynamically, save_extended],
            "QEmbedLayerNormalization QAttention DynamicQuantizeMatMul",
        ),
        ("bert", [quantize_dynamically, save_extended], "MatMulIntegerToFloat"),
        (
            "mobilenet",
            [quantize_statically("mobilenet"), save_extended],
            "QLinearAdd QLinearMul QLinearGlobalAveragePool QGemm",
        ),
    ],
)
def test_quantized_model_matches_onnx_runtime(tmp_path, name, rewrites, operators):
    """One number rounded the other way moves all after it, so the errors are compared in bulk."""
    model = rewritten(tmp_path, name, rewrites, operators)
    peer = plain_session(model)
    differences, losses = [], []
    for inputs, exact in fixture_cases(name):
        outputs = run_model(model, inputs)
        for output, expected in peer_outputs(peer, inputs).items():
            assert outputs[output].shape == expected.shape
            differences += [np.abs(outputs[output] - expected).mean()]
            losses += [np.abs(exact[output] - expected).mean()]
    assert np.mean(differences) < np.mean(losses) / 4
    if name == "bert":
        assert_attention_is_fused(model)
