// What the load passes make of a graph, and that it still gives the same answers.
#include <cmath>
#include <functional>
#include <limits>

#include "tests/runtime/sample_models.h"
#include "tests/support/matchers.h"

namespace stator::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using GraphRecipe = std::function<Value*(TestGraph&)>;

std::shared_ptr<const Module> Build(const GraphRecipe& recipe, bool fuse = true) {
  TestGraph g;
  g.Output("y", recipe(g));
  return g.Build({.fuse = fuse});
}

// Returns the steps after fusion.
std::vector<std::string> ExpectSameUnfused(const GraphRecipe& recipe,
                                           const std::vector<std::vector<Shape>>& requests) {
  StaticRuntime fused(Build(recipe), {.poison_arena = true});
  StaticRuntime plain(Build(recipe, false));
  std::mt19937 random(1);
  for (const std::vector<Shape>& shapes : requests) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(RandomFloats(shape, random));
    EXPECT_TRUE(SameResults(RunOk(fused, inputs), RunOk(plain, inputs))) << ToString(shapes.back());
  }
  return StepLabels(fused.module());
}

Value* Weights(TestGraph& g, const Shape& shape) {
  std::mt19937 random(shape.elements());
  return g.Constant(RandomFloats(shape, random));
}

TEST(PassesTest, AnEncoderKeepsNoShapeArithmeticOrTranspose) {
  StaticRuntime fused(Encoder());
  StaticRuntime plain(Encoder({.fuse = false}));
  EXPECT_THAT(StepLabels(fused.module()),
              ::testing::UnorderedElementsAre("Gather", "Mul", "MatMul", "Mul", "MatMul", "Mul",
                                              "MatMul", "Attention", "Mul", "MatMul", "LayerNorm"));
  const std::vector<Tensor> inputs = {Int64s({2, 3}, {1, 5, 9, 19, 0, 2})};
  EXPECT_TRUE(SameResults(RunOk(fused, inputs), RunOk(plain, inputs)));
  EXPECT_THAT(fused.module().signature().outputs[0].WireShape(), ElementsAre(-1, -1, 32));
}

TEST(PassesTest, AConvNetChangesLayoutOnce) {
  StaticRuntime fused(ConvNet());
  StaticRuntime plain(ConvNet({.fuse = false}));
  EXPECT_THAT(StepLabels(fused.module()),
              ElementsAre("Transpose", "Conv", "Conv", "Conv", "MaxPool", "ReduceMean"));
  std::mt19937 random(1);
  const std::vector<Tensor> inputs = {RandomFloats({2, 3, 9, 11}, random)};
  EXPECT_TRUE(SameResults(RunOk(fused, inputs), RunOk(plain, inputs)));
}

TEST(PassesTest, WinogradGivesTheDirectAnswerInBoundedMemory) {
  const auto recipe = [](TestGraph& g) {
    const auto conv = [&](Value* x, int64_t filters, int64_t channels) {
      Value* weights = g.Add("Mul", {Weights(g, {filters, channels, 3, 3}), g.Scalar(0.1F)});
      return g.Add("Conv", {x, weights}, {{"pads", Ints{1, 1, 1, 1}}});
    };
    Value* x = g.Add("Relu", {conv(g.Input("x", {kAny, 16, kAny, kAny}), 32, 16)});
    return g.Add("Tanh", {g.Add("Add", {conv(x, 32, 32), x})});
  };
  ExpectSameUnfused(recipe, {{{1, 16, 1, 1}}, {{3, 16, 9, 14}}, {{2, 16, 37, 30}}});
  const auto module = Build(recipe);
  EXPECT_THAT(module->step(1).op->Detail(), HasSubstr("Winograd 4x4"));
  EXPECT_THAT(module->step(2).op->Detail(), HasSubstr("Winograd 2x2"));
  EXPECT_LE(module->weight_bytes(), 3.5 * sizeof(float) * 9 * 32 * (16 + 32));
}

// Each input changes alone, a bind fails half way, and shapes come back.
TEST(PassesTest, BindingOnlyWhatChangedGivesAFreshRuntimesAnswers) {
  TestGraph g;
  Value* a = g.Input("a", {kAny, kAny});
  Value* b = g.Input("b", {kAny, kAny});
  Value* pooled = g.Add("ReduceSum", {a, g.IntList({1})});
  Value* size = g.Add("Cast", {g.Add("Size", {a})}, {{"to", "FP32"}});
  g.Output("sum", g.Add("Add", {g.Add("Mul", {pooled, size}), b}));
  g.Output("spread", g.Add("Expand", {g.Add("ReduceMax", {b}), g.Add("Shape", {a})}));
  const auto module = g.Build();
  StaticRuntime runtime(module, {.poison_arena = true});
  std::mt19937 random(1);
  Ints sizes = {1, 1, 1, 1};
  for (int i = 0; i < 500; ++i) {
    sizes[random() % 4] = static_cast<int64_t>(random() % 4);
    const std::vector<Tensor> inputs = {RandomFloats({sizes[0], sizes[1]}, random),
                                        RandomFloats({sizes[2], sizes[3]}, random)};
    StaticRuntime fresh(module);
    const auto expected = TryRun(fresh, inputs);
    const auto actual = TryRun(runtime, inputs);
    ASSERT_EQ(actual.status(), expected.status());
    ASSERT_TRUE(!expected.ok() || SameResults(*actual, *expected)) << "request " << i;
  }
}

TEST(PassesTest, AResidualThatBroadcastsTakesTheGeneralPath) {
  const auto recipe = [](TestGraph& g) {
    Value* product = g.Add("Gemm", {g.Input("x", {kAny, 5}), Weights(g, {7, 5}), Weights(g, {7})},
                           {{"transB", int64_t{1}}, {"alpha", 0.5F}});
    return g.Add("Sigmoid", {g.Add("Relu", {g.Add("Add", {g.Input("r", {kAny, kAny}), product})})});
  };
  EXPECT_THAT(ExpectSameUnfused(recipe, {{{3, 5}, {3, 7}},
                                         {{3, 5}, {1, 7}},
                                         {{1, 5}, {200, 7}},
                                         {{1, 5}, {4, 1}},
                                         {{3, 5}, {3, 7}}}),
              ElementsAre("MatMul"));
}

TEST(PassesTest, AProductTakesATransposeThatCouldBeAView) {
  const auto recipe = [](TestGraph& g) {
    Value* a = g.Input("a", {kAny, 1, 5});
    Value* b = g.Add("Transpose", {g.Input("b", {kAny, 1, 5})}, {{"perm", Ints{0, 2, 1}}});
    return g.Add("MatMul", {a, b});
  };
  ExpectSameUnfused(recipe,
                    {{{1, 1, 5}, {1, 1, 5}}, {{3, 1, 5}, {3, 1, 5}}, {{1, 1, 5}, {4, 1, 5}}});
  EXPECT_EQ(Build(recipe)->program().nodes.size(), 1);
}

TEST(PassesTest, AZeroThatMeetsAnInfiniteWeightGivesNan) {
  constexpr int64_t kSide = 128;
  std::vector<float> weights(kSide * kSide, 0.1F);
  weights[5 * kSide + 7] = std::numeric_limits<float>::infinity();
  StaticRuntime runtime(Build([&](TestGraph& g) {
    return g.Add("MatMul", {g.Input("x", {1, kSide}), g.Constant(Floats({kSide, kSide}, weights))});
  }));
  const std::vector<float> y =
      Elements<float>(RunOk(runtime, {Floats({1, kSide}, std::vector<float>(kSide))}).front());
  for (int64_t i = 0; i < kSide; ++i) EXPECT_TRUE(i == 7 ? std::isnan(y[i]) : y[i] == 0) << i;
}

TEST(PassesTest, AttentionBroadcastsAsItsNodesWould) {
  const auto recipe = [](TestGraph& g) {
    const Shape any = Shape::Filled(3, kAny);
    Value* query = g.Input("q", any);
    Value* scores = g.Add(
        "MatMul", {query, g.Add("Transpose", {g.Input("k", any)}, {{"perm", Ints{0, 2, 1}}})});
    Value* value = g.Input("v", any);
    Value* weights = g.Add("Softmax", {g.Add("Add", {g.Input("mask", any), scores})});
    return g.Add("MatMul",
                 {g.Add("Where", {g.Add("IsNaN", {weights}), g.Scalar(0), weights}), value});
  };
  EXPECT_THAT(ExpectSameUnfused(recipe, {{{2, 3, 4}, {2, 5, 4}, {2, 5, 6}, {2, 3, 5}},
                                         {{2, 3, 4}, {1, 5, 4}, {1, 5, 6}, {2, 1, 1}},
                                         {{1, 1, 4}, {1, 1, 4}, {1, 5, 6}, {2, 3, 5}},
                                         {{1, 3, 4}, {1, 5, 4}, {2, 5, 1}, {1, 1, 5}},
                                         {{1, 3, 0}, {1, 0, 0}, {1, 0, 2}, {1, 1, 1}}}),
              ElementsAre("Attention"));
}

// As torch.onnx writes is_causal, if the diagonal is 0 and the upper part is not taken.
GraphRecipe AttentionUnderTriangle(int64_t diagonal, bool upper, bool hides_zeros) {
  return [=](TestGraph& g) {
    Value* query = g.Input("q", {kAny, kAny, 4});
    Value* key = g.Input("k", {kAny, kAny, 4});
    const auto length = [&](Value* x) {
      return g.Add("Shape", {x}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
    };
    Value* ones =
        g.Add("Expand",
              {g.Scalar(1), g.Add("Concat", {length(query), length(key)}, {{"axis", int64_t{0}}})});
    Value* triangle =
        g.Add("Trilu", {ones, g.Constant(Int64s({}, {diagonal}))}, {{"upper", int64_t{upper}}});
    Value* mask = g.Add("Where", {g.Add("Equal", {triangle, g.Scalar(hides_zeros ? 0 : 1)}),
                                  g.Scalar(-std::numeric_limits<float>::infinity()), g.Scalar(0)});
    Value* scores = g.Add("MatMul", {query, g.Add("Transpose", {key}, {{"perm", Ints{0, 2, 1}}})});
    return g.Add("MatMul", {g.Add("Softmax", {g.Add("Add", {scores, mask})}), key});
  };
}

TEST(PassesTest, OnlyACausalMaskIsLeftUnbuilt) {
  const std::vector<std::vector<Shape>> requests = {{{2, 1, 4}, {2, 1, 4}},
                                                    {{2, 101, 4}, {2, 101, 4}},
                                                    {{1, 60, 4}, {1, 9, 4}},
                                                    {{3, 9, 4}, {1, 60, 4}}};
  const auto steps = [&](int64_t diagonal, bool upper, bool hides_zeros) {
    return ExpectSameUnfused(AttentionUnderTriangle(diagonal, upper, hides_zeros), requests);
  };
  EXPECT_THAT(steps(0, false, true), ElementsAre("Attention"));
  EXPECT_THAT(steps(1, true, false), ElementsAre("Attention"));
  EXPECT_GT(steps(1, false, true).size(), 1);
  EXPECT_GT(steps(2, true, false).size(), 1);
  EXPECT_GT(steps(0, true, true).size(), 1);
}

TEST(PassesTest, QueryKeyAndValueComeFromOneProduct) {
  for (const int64_t heads : {1, 3}) {
    const auto recipe = [&](TestGraph& g) {
      std::mt19937 random(2);
      Value* x = g.Input("x", {kAny, kAny, 12});
      Value* sizes = g.IntList({0, 0, heads, 12 / heads});
      const auto project = [&](const Ints& order, bool has_bias) {
        Value* y = g.Add("MatMul", {x, g.Constant(RandomFloats({12, 12}, random))});
        if (has_bias) y = g.Add("Add", {y, g.Constant(RandomFloats({12}, random))});
        return g.Add("Transpose", {g.Add("Reshape", {y, sizes})}, {{"perm", order}});
      };
      Value* scores = g.Add("MatMul", {project({0, 2, 1, 3}, true), project({0, 2, 3, 1}, false)});
      return g.Add("MatMul", {g.Add("Softmax", {scores}), project({0, 2, 1, 3}, true)});
    };
    EXPECT_THAT(ExpectSameUnfused(recipe, {{{1, 1, 12}}, {{2, 7, 12}}}),
                ElementsAre("MatMul", "Attention"));
  }
}

TEST(PassesTest, TheThirdsOfOneProductAreReadWhereTheyLie) {
  const auto steps = [](int64_t heads, bool splits, const Ints& order) {
    const auto recipe = [&](TestGraph& g) {
      Value* cut = g.Add("Reshape",
                         {g.Input("x", {kAny, kAny, 18}), g.IntList({0, 0, 3, heads, 6 / heads})});
      Value* stack = g.Add("Transpose", {cut}, {{"perm", Ints{2, 0, 3, 1, 4}}});
      const auto thirds = g.AddMany(3, "Split", {stack}, {{"num_outputs", int64_t{3}}});
      const auto part = [&](int i) {
        return splits ? g.Add("Squeeze", {thirds[order[i]], g.IntList({0})})
                      : g.Add("Gather", {stack, g.Constant(Int64s({}, {order[i]}))});
      };
      Value* key = g.Add("Transpose", {part(1)}, {{"perm", Ints{0, 1, 3, 2}}});
      return g.Add("MatMul", {g.Add("Softmax", {g.Add("MatMul", {part(0), key})}), part(2)});
    };
    return ExpectSameUnfused(recipe, {{{1, 1, 18}}, {{2, 7, 18}}});
  };
  for (const bool splits : {false, true}) {
    EXPECT_THAT(steps(1, splits, {0, 1, 2}), ElementsAre("Attention"));
    EXPECT_THAT(steps(3, splits, {0, 1, 2}), ElementsAre("Attention"));
    EXPECT_GT(steps(3, splits, {0, 2, 1}).size(), 1);
  }
}

// The end of an encoder's layer, over [batch, tokens, 6].
Value* FeedForward(TestGraph& g, Value* x) {
  x = g.Add("LayerNormalization", {x, Weights(g, {6})}, {{"axis", int64_t{2}}});
  Value* hidden = g.Add("Relu", {g.Add("MatMul", {x, Weights(g, {6, 9})})});
  return g.Add("Add", {g.Add("MatMul", {hidden, Weights(g, {9, 6})}), x});
}

TEST(PassesTest, OnlyTheTokenThatIsReadIsComputed) {
  for (const Tensor& index : {Int64s({}, {0}), Int64s({}, {-1}), Int64s({1}, {2})}) {
    const auto recipe = [&](TestGraph& g) {
      Value* y = FeedForward(g, g.Input("x", {kAny, kAny, 6}));
      Value* chosen = g.Constant(Int64s(index.shape(), Elements<int64_t>(index)));
      return g.Add("Gather", {y, chosen}, {{"axis", int64_t{1}}});
    };
    EXPECT_THAT(ExpectSameUnfused(recipe, {{{1, 3, 6}}, {{4, 7, 6}}}),
                ElementsAre("Gather", "LayerNorm", "MatMul", "MatMul"));
    EXPECT_EQ(Build(recipe)->row_independence(), absl::OkStatus());
  }
}

TEST(PassesTest, SoIsOneTokenOfEachSequence) {
  const auto recipe = [](TestGraph& g) {
    Value* y = FeedForward(g, g.Input("x", {kAny, kAny, 6}));
    const auto number = [&](int64_t n) { return g.Constant(Int64s({}, {n})); };
    const auto size = [&](int axis) {
      return g.Add("Gather", {g.Add("Shape", {y}), number(axis)});
    };
    Value* starts = g.Add("Mul", {g.Add("Range", {number(0), size(0), number(1)}), size(1)});
    Value* positions = g.Add("ArgMax", {g.Input("scores", {kAny, kAny})},
                             {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
    return g.Add("Gather", {g.Add("Flatten", {y}, {{"axis", int64_t{2}}}),
                            g.Add("Add", {positions, starts})});
  };
  const auto steps = ExpectSameUnfused(recipe, {{{1, 1, 6}, {1, 1}}, {{4, 7, 6}, {4, 7}}});
  EXPECT_THAT(std::vector(steps.end() - 4, steps.end()),
              ElementsAre("Gather", "LayerNorm", "MatMul", "MatMul"));
}

TEST(PassesTest, TokensThatAreReadElsewhereAreAllComputedOnce) {
  const auto recipe = [](TestGraph& g) {
    Value* y = FeedForward(g, g.Input("x", {kAny, kAny, 6}));
    Value* first = g.Add("Gather", {y, g.IntList({0})}, {{"axis", int64_t{1}}});
    return g.Add("Sub", {y, first});
  };
  EXPECT_THAT(ExpectSameUnfused(recipe, {{{4, 7, 6}}}),
              ElementsAre("LayerNorm", "MatMul", "MatMul", "Gather", "Sub"));
}

TEST(PassesTest, SpelledOutLayerNormAndGeluAreRecognised) {
  const auto recipe = [](TestGraph& g) {
    const auto mean = [&](Value* value) { return g.Add("ReduceMean", {value, g.IntList({-1})}); };
    Value* x = g.Input("x", {kAny, 9});
    Value* centred = g.Add("Sub", {x, mean(x)});
    Value* variance = g.Add("Add", {mean(g.Add("Pow", {centred, g.Scalar(2)})), g.Scalar(0.01F)});
    x = g.Add("Mul", {Weights(g, {9}), g.Add("Div", {centred, g.Add("Sqrt", {variance})})});
    x = g.Add("Add", {x, Weights(g, {9})});
    Value* gate =
        g.Add("Add", {g.Add("Erf", {g.Add("Div", {x, g.Scalar(std::sqrt(2.0F))})}), g.Scalar(1)});
    x = g.Add("Softmax", {g.Add("Mul", {g.Add("Mul", {x, gate}), g.Scalar(0.5F)})});
    Value* cubic =
        g.Add("Add", {x, g.Add("Mul", {g.Scalar(0.044715F), g.Add("Pow", {x, g.Scalar(3)})})});
    gate = g.Add("Add",
                 {g.Scalar(1), g.Add("Tanh", {g.Add("Mul", {g.Scalar(0.7978845608F), cubic})})});
    return g.Add("Mul", {g.Add("Mul", {g.Scalar(0.5F), x}), gate});
  };
  EXPECT_THAT(ExpectSameUnfused(recipe, {{{4, 9}}}),
              ElementsAre("LayerNorm", "Gelu", "Softmax", "Gelu"));
}

TEST(PassesTest, ChainsMixTypesAndBroadcastAcrossBlocks) {
  const auto recipe = [](TestGraph& g) {
    Value* a = g.Input("a", {kAny, kAny});
    Value* b = g.Input("b", {kAny, kAny});
    Value* sum = g.Add("Add", {a, b});
    Value* chosen = g.Add("Where", {g.Add("Less", {sum, g.Scalar(0)}), g.Add("Exp", {sum}), b});
    return g.Add("Mul", {chosen, g.Add("Cast", {g.Add("Greater", {a, b})}, {{"to", "FP32"}})});
  };
  EXPECT_THAT(
      ExpectSameUnfused(recipe, {{{70, 33}, {70, 33}}, {{70, 1}, {1, 33}}, {{1, 1}, {3, 700}}}),
      ElementsAre("Elementwise"));
}

TEST(PassesTest, ALongChainIsCutAtItsLimit) {
  const auto recipe = [](TestGraph& g) {
    Value* value = g.Input("x", {kAny});
    for (int i = 0; i < 14; ++i) value = g.Add("Add", {value, g.Scalar(static_cast<float>(i))});
    return value;
  };
  EXPECT_THAT(ExpectSameUnfused(recipe, {{{5}}}), ElementsAre("Elementwise", "Elementwise"));
}

TEST(PassesTest, FoldingCannotBlowUpASmallModel) {
  const auto module = Build([](TestGraph& g) {
    Value* value = Weights(g, {4});
    for (int i = 0; i < 40; ++i) value = g.Add("Concat", {value, value}, {{"axis", int64_t{0}}});
    return value;
  });
  EXPECT_LE(module->weight_bytes(), size_t{64} << 20);
  StaticRuntime runtime(module);
  EXPECT_TRUE(Fails(TryRun(runtime, {}), absl::StatusCode::kResourceExhausted, {"limit"}));
}

TEST(PassesTest, ALoopWithoutItsConditionIsRefused) {
  TestGraph body;
  Value* iteration = body.Input("i", {});
  body.Output("proceed", body.Input("captured", {}));
  body.Output("i", iteration);
  TestGraph g;
  g.Output("y",
           g.Add("Loop", {g.Input("trips", {}, DType::kI64), g.Input("flag", {}, DType::kBool)},
                 {{"body", body.graph()}, {kVaryingInputs, int64_t{1}}}));
  EXPECT_TRUE(Fails(g.TryBuild(), absl::StatusCode::kInvalidArgument, {"Loop", "do not match"}));
}

TEST(PassesTest, OneRefusalListsEveryCause) {
  TestGraph g;
  Value* x = g.Input("x", {2, 3});
  g.Add("UnusedOddity", {x});
  g.Output("a", g.Add("Relu", {g.Add("Oddity", {x})}, {{"slope", 1.0F}}));
  g.Output("b", g.Add("MatMul", {x, x}));
  g.Output("c", g.Add("Sqrt", {g.Input("i", {}, DType::kI32)}));
  EXPECT_TRUE(
      Fails(g.TryBuild(), absl::StatusCode::kInvalidArgument,
            {"4 problems", "operator Oddity", "'slope'", "cannot multiply [2, 3]", "INT32"}));
}

TEST(RowIndependenceTest, HoldsThroughAttentionAndConvolution) {
  for (const bool fuse : {true, false}) {
    EXPECT_EQ(Encoder({.fuse = fuse})->row_independence(), absl::OkStatus());
    EXPECT_EQ(ConvNet({.fuse = fuse})->row_independence(), absl::OkStatus());
  }
}

TEST(RowIndependenceTest, FailsWhereverAnotherRowCouldMatter) {
  using Layer = std::function<Value*(TestGraph&, Value*)>;
  const auto rows = [](TestGraph& g, Value* x) {
    return g.Add("Gather", {g.Add("Shape", {x}), g.Constant(Int64s({}, {0}))});
  };
  const Attributes to_float = {{"to", "FP32"}};
  const std::vector<Layer> layers = {
      [](TestGraph& g, Value* x) { return g.Add("Softmax", {x}, {{"axis", int64_t{0}}}); },
      [](TestGraph& g, Value* x) {
        return g.Add("Sub", {x, g.Add("ReduceMean", {x, g.IntList({0})})});
      },
      [](TestGraph& g, Value* x) { return g.Add("MatMul", {x, g.Add("Transpose", {x})}); },
      [](TestGraph& g, Value* x) {
        return g.Add("Reshape", {g.Add("Transpose", {x}), g.IntList({-1, 4})});
      },
      [](TestGraph& g, Value* x) {
        return g.Add("Slice",
                     {x, g.IntList({-1}), g.IntList({INT64_MIN}), g.IntList({0}), g.IntList({-1})});
      },
      [&](TestGraph& g, Value* x) {
        return g.Add("Div", {x, g.Add("Cast", {rows(g, x)}, to_float)});
      },
      [&](TestGraph& g, Value* x) {
        Value* numbers =
            g.Add("Range", {g.Constant(Int64s({}, {0})), rows(g, x), g.Constant(Int64s({}, {1}))});
        return g.Add("Cast", {numbers}, to_float);
      },
  };
  for (const Layer& layer : layers) {
    const auto module = Build([&](TestGraph& g) { return layer(g, g.Input("x", {kAny, 4})); });
    EXPECT_THAT(std::string(module->row_independence().message()),
                HasSubstr("rows may interact at node"));
  }
}

}  // namespace
}  // namespace stator::testing
