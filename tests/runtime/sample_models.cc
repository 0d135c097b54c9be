#include "tests/runtime/sample_models.h"

namespace stator::testing {

std::shared_ptr<const Module> Encoder(const ModuleOptions& options) {
  TestGraph g;
  std::mt19937 random(1);
  const auto weights = [&](const Shape& shape) { return g.Constant(RandomFloats(shape, random)); };
  const auto linear = [&](Value* x) {
    return g.Add("Add", {g.Add("MatMul", {g.Add("Mul", {x, g.Scalar(0.2F)}), weights({32, 32})}),
                         weights({32})});
  };
  Value* ids = g.Input("ids", {kAny, kAny}, DType::kI64);
  Value* x = g.Add("Gather", {weights({20, 32}), ids});
  Value* split =
      g.Add("Concat", {g.Add("Shape", {ids}), g.IntList({4, -1})}, {{"axis", int64_t{0}}});
  const auto heads = [&](Ints order) {
    return g.Add("Transpose", {g.Add("Reshape", {linear(x), split})}, {{"perm", std::move(order)}});
  };
  Value* scores = g.Add("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  Value* mixed =
      g.Add("MatMul", {g.Add("Softmax", {g.Add("Div", {scores, g.Constant(Floats({1}, {3}))})}),
                       heads({0, 2, 1, 3})});
  Value* joined = g.Add(
      "Reshape", {g.Add("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}}), g.Add("Shape", {x})});
  g.Output("y", g.Add("LayerNormalization",
                      {g.Add("Add", {linear(joined), x}), weights({32}), weights({32})}));
  return g.Build(options);
}

std::shared_ptr<const Module> ConvNet(const ModuleOptions& options) {
  TestGraph g;
  std::mt19937 random(1);
  const auto weights = [&](const Shape& shape) { return g.Constant(RandomFloats(shape, random)); };
  const Attributes padded = {{"pads", Ints{1, 1, 1, 1}}};
  Value* x =
      g.Add("Conv", {g.Input("image", {kAny, 3, kAny, kAny}), weights({12, 3, 3, 3})}, padded);
  Value* variance = g.Add("Exp", {weights({12})});
  x = g.Add("Relu", {g.Add("BatchNormalization",
                           {x, weights({12}), weights({12}), weights({12}), variance})});
  Attributes depthwise = padded;
  depthwise["group"] = int64_t{12};
  Value* y =
      g.Add("HardSwish", {g.Add("Conv", {x, weights({12, 1, 3, 3}), weights({12})}, depthwise)});
  y = g.Add("Tanh", {g.Add("Add", {g.Add("Conv", {y, weights({12, 12, 1, 1})}), x})});
  y = g.Add("MaxPool", {y}, {{"kernel_shape", Ints{2, 2}}});
  g.Output("y", g.Add("Flatten", {g.Add("GlobalAveragePool", {y})}));
  return g.Build(options);
}

std::shared_ptr<const Module> DoublePositives() {
  TestGraph g;
  Value* x = g.Input("x", {kAny});
  Value* doubled = g.Add("Add", {x, x});  // Live while the steps after NonZero grow.
  Value* places = g.Add("NonZero", {g.Add("Greater", {x, g.Scalar(0)})});
  g.Output("y", g.Add("Gather", {doubled, g.Add("Squeeze", {places, g.IntList({0})})}));
  return g.Build();
}

std::shared_ptr<const Module> DoublingLoop() {
  const Attributes first_axis = {{"axis", int64_t{0}}};
  TestGraph body;
  Value* iteration = body.Input("i", {});
  body.Output("proceed", body.Input("proceed", {}));
  Value* carried = body.Input("x", {});
  body.Output("x", body.Add("Concat", {carried, carried}, first_axis));
  body.Output("seen", body.Add("SequenceInsert", {body.Input("seen", {}), carried}));
  body.Output("i", iteration);

  TestGraph g;
  Value* trips = g.Input("trips", {}, DType::kI64);
  Value* x = g.Input("x", {kAny});
  Value* always = g.Constant(Tensor::Of<uint8_t>(DType::kBool, {}, {1}));
  const std::vector<Value*> results =
      g.AddMany(3, "Loop", {trips, always, x, g.Add("SequenceConstruct", {x})},
                {{"body", body.graph()}, {kVaryingInputs, int64_t{4}}});
  g.Output("y", results[0]);
  g.Output("iterations", results[2]);
  g.Output("seen", g.Add("ConcatFromSequence", {results[1]}, first_axis));
  return g.Build();
}

}  // namespace stator::testing
