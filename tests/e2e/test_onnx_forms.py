"""The forms that files take: old opsets, functions, control flow, and types other than FP32."""

import numpy as np
import onnx
import pytest

from tests.e2e.binary import run_model, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.graphs import write_model
from tests.e2e.nodes import assert_matches_peer, floats

FORMS = {
    "attributes that became inputs": """
        <ir_version: 4, opset_import: ["" : 9]>
        g (float[a, b, c] x) => (float[?, ?, ?] y, float[?, ?, ?] z) {
            cut = Slice<starts = [1], ends = [100], axes = [2]>(x)
            clipped = Clip<min = -0.5>(cut)
            wide = Unsqueeze<axes = [0]>(clipped)
            mean = ReduceMean<axes = [1]>(wide)
            narrow = Squeeze<axes = [0]>(mean)
            flat = Softmax(narrow)
            y, z = Split<axis = 1, split = [1, 2]>(flat)
        }""",
    "nodes out of order, and weights listed as inputs": """
        <ir_version: 3, opset_import: ["" : 8]>
        g (float[a, b, c] x, float[1] w) => (float[a, b, c] y) <float[1] w = {3}> {
            y = Tanh(scaled)
            scaled = Mul(x, w)
        }""",
    "nested functions with attributes": """
        <ir_version: 9, opset_import: ["" : 18, "local" : 1]>
        g (float[a, b, c] x) => (float[a, b, c] y) {
            t = local.Twice<slope = 0.5>(x)
            y = local.Leak(t)
        }
        <domain: "local", opset_import: ["" : 18]>
        Leak<rate: float = 0.25>(x) => (y) { y = LeakyRelu<alpha: float = @rate>(x) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Twice<slope>(x) => (y) {
            t = local.Leak<rate: float = @slope>(x)
            y = local.Leak<rate: float = @slope>(t)
        }""",
    "sequences of pieces": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] last, float[?, ?, ?] stacked, float[?, ?, ?] joined)
                <int64 three = {3}, int64 back = {-1}, int64[2] sizes = {1, 2}> {
            even = SplitToSequence<axis = -1>(x, three)
            last = SequenceAt(even, back)
            rows = SplitToSequence<axis = 1, keepdims = 0>(x)
            stacked = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
            listed = SplitToSequence<axis = 1>(x, sizes)
            longer = SequenceInsert(listed, x, back)
            joined = ConcatFromSequence<axis = 1>(longer)
        }""",
    "a branch in a loop that reads outer values": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] y, float[?] sums) <int64 n = {4}, bool go = {1}> {
            outer = Tanh(x)
            y, sums = Loop(n, go, x) <body = step (int64 i, bool c, float[?, ?, ?] v)
                    => (bool next, float[?, ?, ?] w, float sum) <int64 two = {2}> {
                next = Identity(c)
                early = Less(i, two)
                w = If(early) <
                    then_branch = grow () => (float[?, ?, ?] t) { t = Concat<axis = 0>(v, outer) },
                    else_branch = flip () => (float[?, ?, ?] e) { e = Neg(v) }>
                sum = ReduceSum<keepdims = 0>(w)
            }>
        }""",
    "resizing and padding before opset 10": """
        <ir_version: 4, opset_import: ["" : 7]>
        g (float[a, b, c] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z, int64[?, ?, ?, ?] i) {
            image = Unsqueeze<axes = [0]>(x)
            padded = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(image)
            large = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(padded)
            y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 2.0]>(large)
            z, i = TopK<k = 2>(image)
        }""",
    "Resize and Scatter of opset 10": """
        <ir_version: 5, opset_import: ["" : 10]>
        g (float[a, b, c] x) => (float[?, ?, ?] small, float[?, ?, ?] y, float[?, ?, ?] hard)
                <float[3] scales = {1, 0.7, 0.75}, int64[1, 1, 2] at = {2, 0},
                 float[1, 1, 2] news = {8, 9}> {
            small = Resize(x, scales)
            y = Scatter<axis = 1>(x, at, news)
            hard = Hardmax(x)
        }""",
    "patches folded into an image": """
        <ir_version: 8, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?, ?] y)
                <int64[2] image = {2, 5}, int64[2] block = {1, 3}> {
            y = Col2Im<pads = [0, 1, 0, 0], strides = [1, 2]>(x, image, block)
        }""",
    "group weights of opset 18": """
        <ir_version: 8, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] y) <float[2] w = {2, 3}, float[2] v = {-1, 1}> {
            t = Transpose<perm = [0, 2, 1]>(x)
            y = GroupNormalization<num_groups = 2>(t, w, v)
        }""",
    "a scan along other axes, and backwards": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?] last, float[?, ?, ?] sums, float[?, ?, ?] waves)
                <int64[1] middle = {1}> {
            start = ReduceMax<keepdims = 0>(x, middle)
            last, sums, waves = Scan(start, x, x) <
                num_scan_inputs = 2, scan_input_axes = [1, -2], scan_input_directions = [0, 1],
                scan_output_axes = [0, 2], scan_output_directions = [1, 0],
                body = step (float[?, ?] state, float[?, ?] p, float[?, ?] q)
                        => (float[?, ?] next, float[?, ?] sum, float[?, ?] wave) {
                    product = Mul(p, q)
                    next = Add(state, product)
                    sum = Add(next, p)
                    wave = Sin(next)
                }>
        }""",
    "a mapped sequence, less one element": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] y) <int64 second = {1}> {
            columns = SplitToSequence<axis = 2>(x)
            fewer = SequenceErase(columns, second)
            mapped = SequenceMap(fewer, fewer) <
                body = each (float[?, ?, ?] p, float[?, ?, ?] q) => (float[?, ?, ?] r) {
                    r = Mul(p, q)
                }>
            y = ConcatFromSequence<axis = 0>(mapped)
        }""",
    "a constant condition, which settles the rank": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, 4] x) => (float[?, ?, ?] y) <int64[1] one = {1}> {
            size = Shape<start = 2>(x)
            is_one = Equal(size, one)
            kept = If(is_one) <
                then_branch = drop () => (float[?, ?] t) { t = Flatten(x) },
                else_branch = keep () => (float[?, ?, ?] e) { e = Relu(x) }>
            y = GlobalAveragePool(kept)
        }""",
    "strings that are made, moved, compared and parsed": """
        <ir_version: 9, opset_import: ["" : 20]>
        g (float[a, b, c] x) => (string[?, ?, ?] moved, bool[?, ?, ?] same, float[?, ?, ?] back)
                <float scale = {5}, string zero = {"0"}, string word = {"none"}> {
            scaled = Mul(x, scale)
            whole = Cast<to = 7>(scaled)
            short = Cast<to = 8>(whole)
            long = Cast<to = 8>(x)
            same = Equal(short, zero)
            named = Where(same, word, short)
            both = Concat<axis = 1>(named, long)
            moved = Transpose(both)
            back = Cast<to = 1>(long)
        }""",
    "half precision within, which rounds": """
        <ir_version: 9, opset_import: ["" : 20]>
        g (float[a, b, c] x) => (float16[a, b, c] y, float[a, b, c] z) {
            y = Cast<to = 10>(x)
            coarse = Cast<to = 16>(x)
            z = Cast<to = 1>(coarse)
        }""",
    "double precision throughout": """
        <ir_version: 9, opset_import: ["" : 20]>
        g (float[a, b, c] x) => (double[?, ?, ?] y) <double[4] w = {1, 2, 3, 4}> {
            wide = Cast<to = 11>(x)
            normal = LayerNormalization(wide, w, w)
            turned = Transpose<perm = [0, 2, 1]>(wide)
            scores = MatMul(normal, turned)
            y = Softmax(scores)
        }""",
}


@pytest.mark.parametrize("form", FORMS)
def test_file_form(tmp_path, form):
    inputs = {"x": floats(np.random.default_rng(0), 2, 3, 4)}
    onnx.save(onnx.parser.parse_model(FORMS[form]), tmp_path / "model.onnx")
    assert_matches_peer(tmp_path / "model.onnx", inputs)


def test_every_half_precision_number_survives(tmp_path):
    model = write_model(
        tmp_path / "model.onnx", "g (float16[n] x) => (float16[n] y) { y = Neg(x) }"
    )
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(run_model(model, {"x": x})["y"], -x, strict=True)


def test_an_empty_batch_passes_through_layers(tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """g (float[n, 4, h, w] x) => (float[?, ?, ?] y, int64[?, ?, ?] top)
                <float[4, 1, 1, 1] k = {1, 2, 3, 4}, float[4] scales = {1, 1, 2, 2},
                 int64[1] one = {1}, float[1, 1, 1] r = {1},
                 int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, int64 axis = {2}> {
            padded = Pad<mode = "edge">(x, pads)
            large = Resize<mode = "linear">(padded, "", scales)
            spread = ConvTranspose<group = 4>(large, k)
            deep = DepthToSpace<blocksize = 2>(spread)
            summed = CumSum(deep, axis)
            lines = Einsum<equation = "nchw,nchv->hnc">(summed, deep)
            all, y = RNN<hidden_size = 1>(lines, r, r)
            best, top = TopK(lines, one)
        }""",
    )
    outputs = run_model(model, {"x": np.zeros((0, 4, 3, 5), np.float32)})
    assert (outputs["y"].shape, outputs["top"].shape) == ((1, 0, 1), (20, 0, 1))


def nested_branches(depth):
    inner = "v0 = Neg(x)"
    for level in range(1, depth + 1):
        inner = f"""v{level} = If(c) <
            then_branch = t () => (float v{level - 1}) {{ {inner} }},
            else_branch = e () => (float w{level}) {{ w{level} = Abs(x) }}>"""
    return f"g (bool c, float x) => (float v{depth}) {{ {inner} }}"


def test_nesting_has_a_limit(tmp_path):
    model = write_model(tmp_path / "model.onnx", nested_branches(24))
    assert run_model(model, {"c": np.array(True), "x": np.array(2, np.float32)}) == {"v24": -2}
    model = write_model(tmp_path / "model.onnx", nested_branches(25))
    assert_mentions(stator("inspect", model, status=1).stderr, "nest more than 24 deep")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ('Pad<mode = "mirror">(x, i)', "'mirror'"),
        ('Einsum<equation = "ij->k">(x)', "'ij->k'"),
        ("LSTM<input_forget = 1>(x, x, x)", "'input_forget'"),
        ('RNN<activations = ["Affine"]>(x, x, x)', "'Affine'"),
        ('RoiAlign<mode = "max">(x, x, i)', "'max'"),
        ("DepthToSpace<blocksize = 0>(x)", "'blocksize'"),
        ("Cast<to = 17>(x)", "type 17"),
        (
            "Scan<num_scan_inputs = 2, body = b (float p) => (float q) { q = Neg(p) }>(x)",
            "'num_scan",
        ),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, node, cause):
    graph = f"g (float[a, b, c] x, int64[n] i) => (float[?] culprit) {{ culprit = {node} }}"
    result = stator("inspect", write_model(tmp_path / "model.onnx", graph), status=1)
    assert_mentions(result.stderr, "node 'culprit'", cause)
