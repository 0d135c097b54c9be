// Finding inputs: by name in a request, and by search for a warm-up.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/model/sample_inputs.h"
#include "tests/server/fixtures.h"
#include "tests/support/test_graph.h"

namespace stator {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kAny;
using testing::TestGraph;

TEST(ManyNamesTest, InputsAndOutputsMatchInAnyOrderByNameOrAlias) {
  constexpr int kCount = 20'000;
  Signature signature;
  for (int i = 0; i < kCount; ++i) {
    signature.inputs.push_back({Cat("x", i), DType::kI32, Shape{}, Cat("INPUT__", i)});
    signature.outputs.push_back({Cat("y", i), DType::kI32, Shape{}});
  }
  std::vector<int> numbers(kCount);
  std::vector<InputView> inputs;
  std::vector<std::string_view> outputs;
  for (int i = kCount - 1; i >= 0; --i) {
    const TensorSpec& spec = signature.inputs[i];
    inputs.push_back({i % 3 == 0 ? spec.alias : spec.name,
                      DType::kI32,
                      {},
                      {reinterpret_cast<const char*>(&numbers[i]), sizeof(int)}});
    outputs.push_back(signature.outputs[i].name);
  }
  RequestStorage storage;
  const auto validate = [&] {
    return ValidRequest::Validate(signature, {inputs, outputs}, storage);
  };
  const ValidRequest valid = validate().value();
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(valid.inputs()[i].data, &numbers[i]);
    ASSERT_EQ(valid.outputs()[i], kCount - 1 - i);
  }
  outputs.back() = "y7";
  EXPECT_THAT(validate().status().ToString(), HasSubstr("'y7' is requested twice"));
  inputs.back().name = "INPUT__7";
  EXPECT_THAT(validate().status().ToString(), HasSubstr("'INPUT__7' is given twice"));
  inputs.back().name = "x";
  EXPECT_THAT(validate().status().ToString(), HasSubstr("unknown input 'x'"));
}

TEST(NamesTest, EveryByteOfANameCounts) {
  const int number = 0;
  RequestStorage storage;
  for (size_t size = 1; size <= 26; ++size) {
    const Signature signature = {.inputs = {{std::string(size, 'a'), DType::kI32, Shape{}}}};
    for (size_t wrong = 0; wrong <= size; ++wrong) {
      std::string name(size, 'a');
      if (wrong < size) name[wrong] = 'b';
      const InputView input = {name, DType::kI32, {}, {reinterpret_cast<const char*>(&number), 4}};
      EXPECT_EQ(ValidRequest::Validate(signature, {{&input, 1}}, storage).ok(), wrong == size)
          << name;
    }
  }
}

TEST(NamesTest, AnInputThatCameInOrderCannotComeAgain) {
  const Signature signature = {
      .inputs = {{"x", DType::kI32, Shape{}}, {"y", DType::kI32, Shape{}}}};
  const int number = 0;
  const InputView x = {"x", DType::kI32, {}, {reinterpret_cast<const char*>(&number), 4}};
  std::vector<InputView> inputs = {x, x};
  RequestStorage storage;
  inputs[1].name = "y";
  EXPECT_TRUE(ValidRequest::Validate(signature, {inputs}, storage).ok());
  inputs[1].name = "x";
  EXPECT_THAT(ValidRequest::Validate(signature, {inputs}, storage).status().ToString(),
              HasSubstr("'x' is given twice"));
}

std::vector<Tensor> SamplesFor(TestGraph& graph) {
  StaticRuntime runtime(graph.Build());
  const auto run = [&](std::span<const ValueView> inputs, const StopSignal& /*stop*/) {
    return runtime.Run(inputs, [](std::span<const ValueView> /*outputs*/) {});
  };
  const Signature& signature = runtime.module().signature();
  EXPECT_FALSE(FindSampleInputs(signature, runtime, run, /*search_nanos=*/0).ok());
  return FindSampleInputs(signature, runtime, run, 60'000 * kMillisecond).value();
}

Value* ZeroWeights(TestGraph& graph, const Shape& shape) {
  return graph.Constant(testing::Floats(shape, std::vector<float>(shape.elements())));
}

TEST(SampleSearchTest, AnImagesChannelsAndSidesComeFromTheWeights) {
  TestGraph g;
  g.Output("y",
           g.Add("Conv", {g.Input("x", {kAny, kAny, kAny, kAny}), ZeroWeights(g, {6, 5, 14, 14})},
                 {{"strides", Ints{14, 14}}}));
  const Shape shape = SamplesFor(g)[0].shape();
  EXPECT_EQ(shape[1], 5);
  EXPECT_GE(std::min(shape[2], shape[3]), 14);
}

TEST(SampleSearchTest, ASignalGrowsUntilEveryStridedLayerHasAWindow) {
  TestGraph g;
  Value* x = g.Add("Unsqueeze", {g.Input("x", {kAny, kAny}), g.IntList({1})});
  for (int layer = 0; layer < 4; ++layer) {
    x = g.Add("Conv", {x, ZeroWeights(g, {1, 1, 5})}, {{"strides", Ints{5}}});
  }
  g.Output("y", x);
  EXPECT_GE(SamplesFor(g)[0].shape()[1], 625);
}

TEST(SampleSearchTest, AMaskCoversTheCacheAndTheNewTokens) {
  TestGraph g;
  Value* fresh = g.Input("fresh", {kAny, kAny, 4});
  Value* mask = g.Add("Unsqueeze", {g.Input("mask", {kAny, kAny}), g.IntList({2})});
  for (int layer = 0; layer < 12; ++layer) {
    Value* past = g.Input(Cat("past", layer), {kAny, kAny, 4});
    Value* keys = g.Add("Concat", {past, fresh}, {{"axis", int64_t{1}}});
    g.Output(Cat("y", layer), g.Add("Concat", {keys, mask}, {{"axis", int64_t{2}}}));
  }
  const std::vector<Tensor> inputs = SamplesFor(g);
  EXPECT_GT(inputs[0].shape().elements(), 0);
  EXPECT_EQ(inputs[1].shape()[1], inputs[0].shape()[1] + inputs.back().shape()[1]);
}

TEST(SampleSearchTest, ADivisorIsOne) {
  TestGraph g;
  g.Output("y", g.Add("Div", {g.IntList({6}), g.Input("speed", {1}, DType::kI64)}));
  EXPECT_THAT(testing::Elements<int64_t>(SamplesFor(g)[0]), ElementsAre(1));
}

}  // namespace
}  // namespace stator
