// The planner, the lifetimes that feed it, and the limit on working memory.
#include <algorithm>
#include <map>

#include "rapidcheck.h"
#include "runtime/exec/memory_planner.h"
#include "tests/support/matchers.h"
#include "tests/support/test_graph.h"

namespace stator::testing {
namespace {

// Seeded, so that every run tries the same cases.
template <class Property>
bool Holds(Property property) {
  rc::detail::TestParams params;
  params.seed = 20261225;
  params.maxSuccess = 200;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), params);
  if (!result.template is<rc::detail::SuccessResult>())
    rc::detail::printResultMessage(result, std::cerr);
  return result.template is<rc::detail::SuccessResult>();
}

int Below(size_t end) { return *rc::gen::resize(100, rc::gen::inRange(0, static_cast<int>(end))); }

TEST(MemoryPlanTest, NoPlanOverlapsTwoLiveStorages) {
  EXPECT_TRUE(Holds([] {
    std::vector<Storage> storages(Below(60));
    std::vector<size_t> sizes;
    for (Storage& storage : storages) {
      storage.first_step = Below(30);
      storage.last_step = storage.first_step + Below(10);
      sizes.push_back(kBufferAlignment * Below(50));
    }
    std::vector<size_t> offsets(sizes.size());
    const size_t total = PlanOffsets(storages, sizes, offsets);
    for (int step = 0; step < 40; ++step) {
      std::vector<bool> taken(total / kBufferAlignment);
      for (size_t i = 0; i < storages.size(); ++i) {
        if (step < storages[i].first_step || step > storages[i].last_step) continue;
        for (size_t at = offsets[i]; at < offsets[i] + sizes[i]; at += kBufferAlignment) {
          RC_ASSERT(at % kBufferAlignment == 0U && at < total && !taken[at / kBufferAlignment]);
          taken[at / kBufferAlignment] = true;
        }
      }
    }
  }));
}

// A graph over [n, 4] values with views, in-place candidates, scratch and late shapes.
std::shared_ptr<const Module> BuildRandomGraph(const std::vector<int>& choices,
                                               const ModuleOptions& options) {
  TestGraph g;
  std::mt19937 random(1);
  std::vector<Value*> values = {g.Input("x", {kAny, 4})};
  for (size_t i = 0; i + 2 < choices.size(); i += 3) {
    Value* a = values[choices[i + 1] % values.size()];
    Value* b = values[choices[i + 2] % values.size()];
    const auto reshape = [&](Value* value, const Ints& shape) {
      return g.Add("Reshape", {value, g.IntList(shape)});
    };
    switch (choices[i] % 8) {
      case 0:
        values.push_back(g.Add("Tanh", {a}));
        break;
      case 1:
        values.push_back(g.Add("Add", {a, b}));
        break;
      case 2:
        values.push_back(reshape(reshape(a, {-1}), {-1, 4}));
        break;
      case 3:
        values.push_back(g.Add("MatMul", {a, g.Constant(RandomFloats({4, 4}, random))}));
        break;
      case 4:
        values.push_back(g.Add("Softmax", {a}, {{"axis", int64_t{choices[i + 2] % 2}}}));
        break;
      case 5:
        values.push_back(reshape(g.Add("Transpose", {a}), {-1, 4}));
        break;
      case 6:
        values.push_back(g.Add("Sub", {a, g.Add("ReduceMax", {b, g.IntList({0})})}));
        break;
      default: {
        Value* found = g.Add("NonZero", {g.Add("Relu", {values.front()})});
        Value* places = g.Add("Cast", {found}, {{"to", "FP32"}});
        values.push_back(g.Add("Mul", {a, g.Add("Cos", {g.Add("ReduceSum", {places})})}));
      }
    }
    if (choices[i + 2] % 5 == 0) g.Output(Cat("y", i), values.back());
  }
  g.Output("y", values.back());
  return g.Build(options);
}

// Independent of the planner's own bookkeeping: whatever a step reads must be what was written.
class OverwriteChecker : public Observer {
 public:
  explicit OverwriteChecker(const Module& module) : module_(module) {}

  bool clean() const { return clean_; }

  void OnStep(size_t step, OperandSpan inputs, OperandSpan outputs) override {
    const Program& program = module_.program();
    const ProgramNode& node = module_.step(step);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto written = written_.find(program.InputsOf(node)[i]);
      if (written == written_.end() || inputs[i].data == outputs[0].data) continue;
      clean_ &= std::ranges::equal(written->second, inputs[i].as<char>());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto bytes = outputs[i].as<char>();
      written_[program.OutputsOf(node)[i]].assign(bytes.begin(), bytes.end());
    }
  }

 private:
  const Module& module_;
  std::map<int32_t, std::string> written_;
  bool clean_ = true;
};

TEST(MemoryPlanTest, RandomGraphsGiveTheSameWithAndWithoutReuse) {
  EXPECT_TRUE(Holds([] {
    std::vector<int> choices(size_t{3} * Below(25));
    for (int& choice : choices) choice = Below(1000);
    const auto module = BuildRandomGraph(choices, {.fuse = Below(2) == 0});
    StaticRuntime runtime(module, {.poison_arena = true});
    const auto reference = BuildRandomGraph(choices, {.fuse = false, .reuse_memory = false});
    std::mt19937 random(2);
    for (const int rows : {3, 40, 1, 0, 40, 200}) {
      const std::vector<Tensor> inputs = {RandomFloats({rows, 4}, random)};
      StaticRuntime fresh(reference);
      const std::vector<Tensor> expected = RunOk(fresh, inputs);
      OverwriteChecker checker(*module);
      const ScopedMode mode({.observer = &checker});
      RC_ASSERT(static_cast<bool>(SameResults(RunOk(runtime, inputs), expected)));
      RC_ASSERT(checker.clean());
    }
  }));
}

TEST(MemoryPlanTest, AChainOfElementwiseStepsRunsInOneSlot) {
  TestGraph g;
  Value* value = g.Input("x", {kAny});
  for (int i = 0; i < 10; ++i) value = g.Add("Tanh", {value});
  g.Output("y", value);
  StaticRuntime runtime(g.Build({.fuse = false}));
  RunOk(runtime, {Floats({1024}, std::vector<float>(1024))});
  EXPECT_EQ(runtime.arena_bytes(), 1024 * sizeof(float));
  runtime.Trim();
  EXPECT_EQ(runtime.arena_bytes(), 0);
}

TEST(MemoryPlanTest, TheLimitDoesNotDependOnEarlierRequests) {
  TestGraph g;
  g.Output("p", g.Add("Neg", {g.Input("a", {kAny})}));
  g.Output("q", g.Add("Neg", {g.Input("b", {kAny})}));
  StaticRuntime runtime(g.Build(), {.memory_limit = 4096});
  const auto ones = [](int count) { return Floats({count}, std::vector<float>(count, 1)); };
  EXPECT_TRUE(TryRun(runtime, {ones(1000), ones(1)}).ok());
  EXPECT_TRUE(TryRun(runtime, {ones(1), ones(1000)}).ok());
  EXPECT_TRUE(Fails(TryRun(runtime, {ones(1000), ones(1000)}), absl::StatusCode::kResourceExhausted,
                    {"limit is 4096"}));
  EXPECT_EQ(runtime.arena_bytes(), 0);
  EXPECT_THAT(Elements<float>(RunOk(runtime, {ones(1), ones(1)})[1]), ::testing::ElementsAre(-1));
}

}  // namespace
}  // namespace stator::testing
