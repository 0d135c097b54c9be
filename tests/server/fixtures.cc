#include "tests/server/fixtures.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/support/test_graph.h"

namespace stator {

using testing::Floats;
using testing::kAny;
using testing::TestGraph;

std::shared_ptr<const Module> DoublingModule(int64_t width, const ModuleOptions& options) {
  TestGraph graph;
  Value* x = graph.Input("x", {kAny, width});
  std::vector<float> weights(width * width);
  for (int64_t i = 0; i < width; ++i) weights[i * width + i] = 2;
  graph.Output("y", graph.Add("MatMul", {x, graph.Constant(Floats({width, width}, weights))}));
  graph.Output("negated", graph.Add("Neg", {x}));
  return graph.Build(options);
}

std::shared_ptr<const Module> EchoModule(DType dtype) {
  TestGraph graph;
  graph.Output("y", graph.Add("Identity", {graph.Input("x", {kAny}, dtype)}));
  return graph.Build();
}

std::shared_ptr<const Module> LookupModule() {
  TestGraph graph;
  Value* table = graph.Constant(Floats({3}, {10, 20, 30}));
  graph.Output("y", graph.Add("Gather", {table, graph.Input("x", {kAny}, DType::kI64)}));
  return graph.Build();
}

std::shared_ptr<const Module> RowsModule(int64_t width) {
  TestGraph graph;
  graph.Output("y", graph.Add("Reshape", {graph.Input("x", {kAny}), graph.IntList({-1, width})}));
  return graph.Build();
}

std::shared_ptr<const Module> LoopModule() {
  TestGraph body;
  body.Input("iteration", {}, DType::kI64);
  body.Output("go_on", body.Input("going", {}, DType::kBool));
  body.Output("after", body.Add("Neg", {body.Input("before", {})}));
  TestGraph graph;
  Value* trips = graph.Input("x", {}, DType::kI64);
  Value* go = graph.Constant(Tensor::Of<uint8_t>(DType::kBool, {}, {1}));
  graph.Output("y", graph.Add("Loop", {trips, go, graph.Scalar(1)},
                              {{"body", body.graph()}, {std::string(kVaryingInputs), int64_t{3}}}));
  return graph.Build();
}

void Gate::Pass() {
  std::unique_lock lock(mutex_);
  ++arrivals_;
  changed_.notify_all();
  changed_.wait(lock, [this] { return open_; });
}

void Gate::WaitForArrivals(int count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return arrivals_ >= count; });
}

void Gate::Open() {
  const std::lock_guard lock(mutex_);
  open_ = true;
  changed_.notify_all();
}

TestCall::TestCall(Tensor input, Gate* gate) : input_(std::move(input)), gate_(gate) {}

void TestCall::SubmitTo(Scheduler& scheduler, std::shared_ptr<ServedModel> model) {
  const std::span<const char> data = input_.as<char>();
  const InputView input{"x", input_.dtype(), input_.shape().dims(), {data.data(), data.size()}};
  received_nanos = NowNanos();
  scheduler.Submit(std::move(model), {{&input, 1}}, *this);
}

absl::Status TestCall::Wait() {
  std::unique_lock lock(mutex_);
  replied_.wait(lock, [this] { return replies_ > 0; });
  return status_;
}

absl::Status TestCall::Deliver(std::span<const ValueView> outputs, std::span<const int> wanted) {
  ran_ = true;
  if (gate_ != nullptr) gate_->Pass();
  const std::span<const float> elements = outputs[wanted.front()].as<float>();
  output_.assign(elements.begin(), elements.end());
  return absl::OkStatus();
}

void TestCall::Reply(const absl::Status& status, const RunReport* /*report*/) {
  static std::atomic<int64_t> all_replies = 0;
  const std::lock_guard lock(mutex_);
  status_ = status;
  reply_order_ = ++all_replies;
  ++replies_;
  replied_.notify_all();
}

bool Eventually(absl::FunctionRef<bool()> condition) {
  const int64_t deadline = NowNanos() + 30'000'000'000;
  while (!condition()) {
    if (NowNanos() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "stator-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::Write(const std::string& relative,
                                        const std::string& contents) const {
  std::filesystem::path file = path_ / relative;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

}  // namespace stator
