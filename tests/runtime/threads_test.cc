// One module under many threads. Uses plain threads only, so that ThreadSanitizer sees everything.
#include <thread>

#include "tests/runtime/sample_models.h"
#include "tests/support/matchers.h"

namespace stator::testing {
namespace {

class PlainTeam : public ThreadTeam {
 public:
  using ThreadTeam::ThreadTeam;

  int borrowed() const { return borrowed_; }

 private:
  void RunLanes(int lanes, absl::FunctionRef<void(int)> body) override {
    std::vector<std::jthread> threads;
    for (int lane = 1; lane < lanes; ++lane) threads.emplace_back(body, lane);
    borrowed_ += lanes - 1;
    body(0);
  }

  std::atomic<int> borrowed_ = 0;
};

TEST(ThreadsTest, RuntimesShareAModule) {
  const auto module = Encoder();
  const auto request = [](int length) {
    return std::vector{Int64s({2, length}, Ints(size_t{2} * length, length))};
  };
  std::vector<std::vector<Tensor>> expected;
  StaticRuntime alone(module);
  for (int length = 1; length < 20; ++length) expected.push_back(RunOk(alone, request(length)));

  std::vector<std::jthread> threads(8);
  for (int t = 0; std::jthread & thread : threads) {
    thread = std::jthread([&, first = t++] {
      StaticRuntime runtime(module);
      Profile profile(module->step_count());
      const ScopedMode mode({.profile = &profile});
      for (int i = 0; i < 50; ++i) {
        const int index = (first + 7 * i) % 19;
        EXPECT_TRUE(SameResults(RunOk(runtime, request(index + 1)), expected[index]));
      }
    });
  }
}

void ExpectSameOnSeveralCores(const std::shared_ptr<const Module>& module,
                              const std::vector<Tensor>& inputs) {
  StaticRuntime alone(module);
  const std::vector<Tensor> expected = RunOk(alone, inputs);
  PlainTeam team(3);
  const ThreadTeam::Occupant occupant(&team);
  const ScopedMode mode({.team = &team});
  StaticRuntime wide(module, {.max_lanes = 3, .poison_arena = true});
  EXPECT_TRUE(SameResults(RunOk(wide, inputs), expected));
  EXPECT_GT(team.borrowed(), 0);
}

TEST(ThreadsTest, LargeStepsGiveTheSameOnSeveralCores) {
  std::mt19937 random(1);
  Ints ids(600);
  for (int64_t& id : ids) id = static_cast<int64_t>(random() % 20);
  ExpectSameOnSeveralCores(Encoder(), {Int64s({2, 300}, ids)});
  ExpectSameOnSeveralCores(ConvNet(), {RandomFloats({2, 3, 150, 151}, random)});

  TestGraph g;
  const Shape any = Shape::UnknownRank();
  Value* a = g.Input("a", any);
  g.Output("y", g.Add("MatMul", {a, g.Input("b", any)}));
  const auto product = g.Build();
  for (const auto& [left, right] : {std::pair<Shape, Shape>{{50, 200}, {200, 700}},
                                    {{701, 200}, {200, 50}},
                                    {{5, 1, 90, 100}, {2, 100, 70}}}) {
    ExpectSameOnSeveralCores(product, {RandomFloats(left, random), RandomFloats(right, random)});
  }
}

TEST(ThreadsTest, OnlyIdleCoresAreBorrowed) {
  PlainTeam team(2);
  std::atomic<int64_t> sum = 0;
  const auto run = [&] {
    team.ParallelFor(4, 100, [&](int64_t task, int /*lane*/) { sum += task; });
  };
  const ThreadTeam::Occupant caller(&team);
  {
    const ThreadTeam::Occupant another_request(&team);
    run();
    EXPECT_EQ(team.borrowed(), 0);
  }
  run();
  run();
  EXPECT_EQ(team.borrowed(), 2);
  EXPECT_EQ(sum, 3 * 4950);
}

}  // namespace
}  // namespace stator::testing
