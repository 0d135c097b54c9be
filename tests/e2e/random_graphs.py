"""Draws valid graphs over many operators, with inputs whose sizes are only known in a request.

Every value stays near 1 in size and every step is well conditioned, so two correct runtimes agree
closely. Operators with jumps, such as comparisons, only see values that no rounding has touched.
"""

import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from tests.e2e.nodes import declare, floats, save_graph

MAX_RANK = 5
MAX_ELEMENTS = 6000
SYMBOLS = ("n", "m")
MAX_SYMBOL_SIZE = 6
END = 2**63 - 1


@dataclass(frozen=True)
class Value:
    """An FP32 tensor. A size is a number, or a name for one that is at least 1."""

    name: str
    shape: tuple
    exact: bool = False


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class RandomGraph:
    """Each `draw_` method adds nodes on top of `x` and returns their result, or None if unfit."""

    def __init__(self, seed, steps):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.names = (f"v{i}" for i in itertools.count())
        self.nodes, self.constants = [], {}
        # An upper bound for each named size.
        self.bounds = dict.fromkeys(SYMBOLS, MAX_SYMBOL_SIZE)
        sizes = (*SYMBOLS, 1, 2, 3, 4, 9, 17)
        shape = tuple(self.random.choices(sizes, k=self.random.randint(1, 4)))
        shape = shape if self.bound(shape) <= MAX_ELEMENTS else shape[:2]
        self.inputs = [Value(name, shape, exact=True) for name in ("a", "b")]
        self.values = list(self.inputs)
        draws = [getattr(self, name) for name in dir(self) if name.startswith("draw_")]
        # What most fusions are made of.
        draws += [self.draw_unary, self.draw_binary, self.draw_linear, *[self.draw_window] * 2] * 2
        while len(self.values) < len(self.inputs) + steps:
            x = self.random.choice(self.random.choice((self.values, self.values[-1:])))
            kept = len(self.nodes)
            y = self.random.choice(draws)(x)
            if y and len(y.shape) <= MAX_RANK and self.bound(y.shape) <= MAX_ELEMENTS:
                self.values.append(y)
            else:
                del self.nodes[kept:]

    def save(self, path):
        used = {name for node in self.nodes for name in node.input}
        results = [x.name for x in self.values[len(self.inputs) :]]
        outputs = [name for name in results if name not in used or self.random.random() < 0.1]
        inputs = [declare(x.name, np.float32, x.shape) for x in self.inputs]
        constants = {name: x for name, x in self.constants.items() if name in used}
        return save_graph(path, self.nodes, inputs, constants, outputs)

    def request(self):
        sizes = {symbol: self.random.randint(1, MAX_SYMBOL_SIZE) for symbol in SYMBOLS}
        return {x.name: floats(self.rng, *(sizes.get(s, s) for s in x.shape)) for x in self.inputs}

    def bound(self, shape):
        return int(np.prod([self.bounds.get(size, size) for size in shape]))

    def new_size(self, bound):
        name = next(self.names)
        self.bounds[name] = bound
        return name

    def product(self, shape):
        bound = self.bound(shape)
        return self.new_size(bound) if self.bounds.keys() & shape else bound

    def constant(self, array):
        name = next(self.names)
        array = np.asarray(array)
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def weights(self, *shape, fan_in=1):
        return floats(self.rng, *shape) / np.float32(fan_in**0.5)

    def emit(self, op_type, *operands, outputs=1, **attributes):
        """Operands are values, names or constants. Returns the name of the first result."""
        names = [
            x.name if isinstance(x, Value) else x if isinstance(x, str) else self.constant(x)
            for x in operands
        ]
        results = [next(self.names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, results[0], **attributes))
        return results[0]

    def axis(self, x):
        return self.random.randrange(len(x.shape)) if x.shape else None

    def spelled(self, x, axis):
        """The axis as a file may have it: from the start or from the end."""
        return self.random.choice((axis, axis - len(x.shape)))

    def partner(self, x, exact=False):
        """A value or a constant that broadcasts to `x`."""

        def fits(y):
            pairs = zip(reversed(y.shape), reversed(x.shape), strict=False)
            return len(y.shape) <= len(x.shape) and all(a in (b, 1) for a, b in pairs)

        if self.random.random() < 0.6:
            return self.random.choice(
                [y for y in self.values if fits(y) and (y.exact or not exact)]
            )
        shape = [1 if s in self.bounds or self.random.random() < 0.3 else s for s in x.shape]
        shape = tuple(shape[self.random.randint(0, len(shape)) :])
        return Value(self.constant(self.weights(*shape)), shape, exact=True)

    def draw_unary(self, x):
        exact = ("Abs", "Neg", "Relu", "Identity")
        smooth = "Sigmoid Tanh Erf Sin Cos Atan Softplus Softsign Elu Selu Celu Mish Gelu"
        op_type = self.random.choice((*exact, *smooth.split(), "HardSwish", "HardSigmoid"))
        return Value(self.emit(op_type, x), x.shape, x.exact and op_type in exact)

    def draw_guarded_function(self, x):
        positive = self.emit("Add", self.emit("Abs", self.emit("Clip", x, -2.0, 1.0)), 0.5)
        op_type = self.random.choice(("Exp", "Log", "Sqrt", "Reciprocal", "Pow"))
        exponent = [self.random.choice((2.0, 0.5, -1.5))] if op_type == "Pow" else []
        return Value(self.emit(op_type, positive, *exponent), x.shape)

    def draw_binary(self, x):
        op_type = self.random.choice(("Add", "Add", "Sub", "Mul", "Max", "Min", "Div", "PRelu"))
        y = self.partner(x)
        if op_type == "Div":
            return Value(self.emit("Div", x, self.emit("Add", self.emit("Abs", y), 1.0)), x.shape)
        operands = (x, y) if op_type == "PRelu" else self.random.sample((x, y), 2)
        exact = x.exact and y.exact and op_type in ("Max", "Min")
        return Value(self.emit(op_type, *operands), x.shape, exact)

    def draw_choice(self, x):
        if not x.exact:
            return None
        test = self.random.choice(("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"))
        condition = self.emit(test, x, self.partner(x, exact=True))
        if self.random.random() < 0.5:
            logic = self.random.choice(("And", "Or", "Xor"))
            condition = self.emit(logic, self.emit("Not", condition), self.emit("Less", x, 0.3))
        return Value(self.emit("Where", condition, self.partner(x), self.partner(x)), x.shape)

    def draw_rounding(self, x):
        if not x.exact:
            return None
        y = self.emit(self.random.choice(("Floor", "Ceil", "Round")), self.emit("Mul", x, 4.0))
        dtype = self.random.choice((TensorProto.INT32, TensorProto.INT64, TensorProto.INT8))
        y = self.emit("Cast", y, to=dtype)
        y = self.emit("Mod", y, self.emit("CastLike", 3, y))
        return Value(self.emit("Cast", y, to=TensorProto.FLOAT), x.shape, exact=True)

    def draw_quantization(self, x):
        if not x.exact:
            return None
        step = (2.0**-6, self.random.choice((np.uint8(100), np.int8(-9))))
        y = self.emit("DequantizeLinear", self.emit("QuantizeLinear", x, *step), *step)
        return Value(y, x.shape, exact=True)

    def draw_reduction(self, x):
        op_type = self.random.choice(("Mean", "Max", "Min", "Sum", "L2", "LogSumExp"))
        axes = [axis for axis in range(len(x.shape)) if self.random.random() < 0.4]
        if not axes:
            return None
        keep = self.random.randint(0, 1)
        spelled = [self.spelled(x, axis) for axis in axes]
        y = self.emit(f"Reduce{op_type}", x, spelled, keepdims=keep)
        if op_type in ("Sum", "L2"):
            y = self.emit("Div", y, self.bound([x.shape[axis] for axis in axes]) ** 0.5)
        shape = [1 if i in axes else s for i, s in enumerate(x.shape) if keep or i not in axes]
        return Value(y, tuple(shape), x.exact and op_type in ("Max", "Min"))

    def draw_along_axis(self, x):
        if (axis := self.axis(x)) is None:
            return None
        op_type = self.random.choice(("Softmax", "LogSoftmax", "CumSum"))
        if op_type != "CumSum":
            return Value(self.emit(op_type, x, axis=self.spelled(x, axis)), x.shape)
        flags = {flag: self.random.randint(0, 1) for flag in ("exclusive", "reverse")}
        y = self.emit("CumSum", x, self.spelled(x, axis), **flags)
        return Value(self.emit("Div", y, self.bound([x.shape[axis]]) ** 0.5), x.shape)

    def draw_ranking(self, x):
        if not x.exact or (axis := self.axis(x)) is None:
            return None
        if x.shape[axis] in self.bounds:
            best = self.emit(self.random.choice(("ArgMax", "ArgMin")), x, axis=axis)
            y = self.emit("GatherElements", x, best, axis=axis)
            return Value(y, replaced(x.shape, axis, 1), exact=True)
        k = self.random.randint(1, x.shape[axis])
        y = self.emit("TopK", x, [k], outputs=2, axis=axis, largest=self.random.randint(0, 1))
        return Value(y, replaced(x.shape, axis, k), exact=True)

    def draw_layer_norm(self, x):
        if not x.shape or (width := x.shape[-1]) in self.bounds:
            return None
        scale, bias = self.weights(width), self.weights(width)
        if self.random.random() < 0.5:
            return Value(self.emit("LayerNormalization", x, scale, bias, epsilon=0.1), x.shape)
        centred = self.emit("Sub", x, self.emit("ReduceMean", x, [-1]))
        variance = self.emit("ReduceMean", self.emit("Pow", centred, 2.0), [-1])
        y = self.emit("Div", centred, self.emit("Sqrt", self.emit("Add", variance, 0.1)))
        return Value(self.emit("Add", self.emit("Mul", y, scale), bias), x.shape)

    def draw_linear(self, x):
        if not x.shape or (depth := x.shape[-1]) in self.bounds:
            return None
        width = self.random.choice((1, 3, 17, depth))
        matrix = self.weights(depth, width, fan_in=depth)
        form = self.random.choice(("MatMul", "Gemm", "Einsum"))
        if form == "Gemm" and len(x.shape) == 2:
            y = self.emit("Gemm", x, matrix.T, self.weights(width), transB=1, alpha=0.7)
        elif form == "Einsum":
            y = self.emit("Einsum", x, matrix, equation="...i,ij->...j")
        else:
            y = self.emit("MatMul", x, matrix)
        return Value(y, (*x.shape[:-1], width))

    def draw_attention(self, x):
        if (rank := len(x.shape)) < 2 or self.bound(x.shape[-2:-1]) > 40:
            return None
        key, value = self.random.choices([y for y in self.values if y.shape == x.shape], k=2)
        swapped = self.emit("Transpose", key, perm=[*range(rank - 2), rank - 1, rank - 2])
        scores = self.emit("Div", self.emit("MatMul", x, swapped), float(self.bound(x.shape[-1:])))
        if self.random.random() < 0.5:
            scores = self.emit("Add", scores, self.emit("ReduceMax", swapped, [-2]))
        return Value(self.emit("MatMul", self.emit("Softmax", scores), value), x.shape)

    def draw_window(self, x):
        if len(x.shape) not in (3, 4) or (channels := x.shape[1]) in self.bounds:
            return None
        axes, stride = len(x.shape) - 2, self.random.randint(1, 2)
        kernel = [self.random.choice((1, 3)) for _ in range(axes)]
        window = {"kernel_shape": kernel, "strides": [stride] * axes}
        window["pads"] = [size // 2 for size in kernel] * 2
        op_type = self.random.choice(("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"))

        def resized(size):
            bound = self.bound([size])
            bound = (bound - 1) * stride + 1 if op_type == "ConvTranspose" else -(-bound // stride)
            return bound if size not in self.bounds else self.new_size(bound)

        sides = x.shape[2:] if stride == 1 else [resized(size) for size in x.shape[2:]]
        if "Pool" in op_type:
            return Value(self.emit(op_type, x, **window), (*x.shape[:2], *sides))
        groups, width = self.random.choice(((1, 5), (1, channels), (channels, channels)))
        pair = (width, channels // groups) if op_type == "Conv" else (channels, width // groups)
        filters = self.weights(*pair, *kernel, fan_in=channels // groups * np.prod(kernel))
        y = self.emit(op_type, x, filters, self.weights(width), group=groups, **window)
        if self.random.random() < 0.4:
            statistics = [self.weights(width) for _ in range(3)]
            y = self.emit("BatchNormalization", y, *statistics, self.weights(width) + 2)
        return Value(y, (x.shape[0], width, *sides))

    def draw_resize(self, x):
        if len(x.shape) != 4:
            return None
        mode = self.random.choice(("nearest", "linear"))
        y = self.emit("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode=mode)
        return Value(y, (*x.shape[:2], *(self.product((size, 2)) for size in x.shape[2:])))

    def draw_transpose(self, x):
        if len(x.shape) < 2:
            return None
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        y = self.emit("Transpose", x, perm=order)
        return Value(y, tuple(x.shape[axis] for axis in order), x.exact)

    def draw_view(self, x):
        axis = self.random.randint(0, len(x.shape))
        head, tail = x.shape[:axis], x.shape[axis:]
        form = self.random.choice(("Flatten", "Reshape", "Unsqueeze", "Squeeze"))
        if form == "Flatten":
            y, shape = self.emit(form, x, axis=axis), (self.product(head), self.product(tail))
        elif form == "Reshape":
            sizes = self.emit("Concat", self.emit("Shape", x, end=axis), [-1], axis=0)
            y, shape = self.emit(form, x, sizes), (*head, self.product(tail))
        elif form == "Squeeze" and tail[:1] == (1,):
            y, shape = self.emit(form, x, [axis]), (*head, *tail[1:])
        else:
            y, shape = self.emit("Unsqueeze", x, [axis]), (*head, 1, *tail)
        return Value(y, shape, x.exact)

    def draw_growth(self, x):
        if (axis := self.axis(x)) is None:
            return None
        size, ones = x.shape[axis], [1] * len(x.shape)
        form = self.random.choice(("Concat", "Tile", "Expand", "Pad"))
        exact, grown = x.exact, self.product((size, 2))
        if form == "Concat":
            other = self.random.choice([y for y in self.values if y.shape == x.shape])
            y, exact = self.emit(form, x, other, axis=self.spelled(x, axis)), exact and other.exact
        elif form == "Tile":
            y = self.emit(form, x, replaced(ones, axis, 2))
        elif form == "Expand":
            return Value(self.emit(form, x, [2, *ones]), (2, *x.shape), exact)
        else:
            y = self.emit(
                form, x, [1, 2], "", [axis], mode=self.random.choice(("constant", "edge"))
            )
            grown = self.new_size(self.bounds[size] + 3) if size in self.bounds else size + 3
        return Value(y, replaced(x.shape, axis, grown), exact)

    def draw_selection(self, x):
        if (axis := self.axis(x)) is None:
            return None
        size = x.shape[axis]
        if size in self.bounds:
            y = self.emit("Slice", x, [-1], [-END], [axis], [-1])
            return Value(y, x.shape, x.exact)
        form = self.random.choice(("Slice", "Gather", "Split"))
        if form == "Gather":
            indices = self.rng.integers(-size, size, self.random.choice(((), (3,), (2, 2))))
            y, sizes = self.emit(form, x, indices, axis=axis), indices.shape
        elif form == "Split" and size > 1:
            first = self.random.randint(1, size - 1)
            y, sizes = self.emit(form, x, [first, size - first], outputs=2, axis=axis), [first]
        else:
            start, step = self.random.randrange(size), self.random.randint(1, 3)
            y = self.emit("Slice", x, [start], [END], [self.spelled(x, axis)], [step])
            sizes = [len(range(start, size, step))]
        return Value(y, replaced(x.shape, axis, *sizes), x.exact)

    def draw_scatter(self, x):
        if not x.shape:
            return None
        updates = self.emit("Gather", self.emit("Neg", x), [-1])
        return Value(self.emit("ScatterND", x, [[0]], updates), x.shape, x.exact)

    def draw_triangle(self, x):
        if len(x.shape) < 2:
            return None
        y = self.emit("Trilu", x, self.random.randint(-2, 2), upper=self.random.randint(0, 1))
        return Value(y, x.shape, x.exact)

    def draw_size_from_data(self, x):
        """Keeps the largest element and those above 0."""
        if not x.exact or not x.shape:
            return None
        flat = self.emit("Reshape", x, [-1])
        least = self.emit("Min", self.emit("ReduceMax", flat), 0.0)
        places = self.emit("NonZero", self.emit("GreaterOrEqual", flat, least))
        return Value(
            self.emit("Gather", flat, places), (1, self.new_size(self.bound(x.shape))), True
        )
