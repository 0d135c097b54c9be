#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/exec/arena.h"
#include "runtime/exec/profile.h"
#include "runtime/exec/program.h"

namespace stator {

// Receives the outputs of a run, which are only valid during the call.
using OutputSink = absl::FunctionRef<void(std::span<const ValueView>)>;

// Binds and runs one program: a model's main graph, or the body of an If or a Loop. Holds all that
// changes between runs. Not thread-safe.
class GraphRunner {
 public:
  // `program` and the memory in `resources` must outlive the runner.
  GraphRunner(const Program& program, const Resources& resources);
  GraphRunner(const GraphRunner&) = delete;
  GraphRunner& operator=(const GraphRunner&) = delete;

  // `inputs` have the program's types, valid shapes and matching sizes, and are only read. After
  // RESOURCE_EXHAUSTED the runner must be discarded; any other error leaves it usable.
  absl::Status Run(std::span<const ValueView> inputs, const ExecutionMode& mode, OutputSink sink);

  // With the shapes of the last run.
  OperandSpan InputsOf(const ProgramNode& node) const;

 private:
  struct Step {
    StepFn run;
    OpState* state;
    const int32_t* storages;
    int32_t output_count;
  };
  struct LateStep : OpState {
    GraphRunner* runner = nullptr;
    int32_t node = 0;
  };

  bool AcceptInputs(std::span<const ValueView> inputs);
  absl::Status Bind(const ExecutionMode& mode);
  // Returns the step to run, which may do nothing.
  absl::StatusOr<StepFn> BindNode(int32_t index, const ExecutionMode& mode);
  absl::Status Place(const ProgramNode& node, int32_t storage, size_t bytes);
  static void BindAndRun(OpState& state, Frame& frame);
  absl::Status RunSteps(const ExecutionMode& mode);
  void Observe(Observer& observer, size_t step) const;
  absl::Status Explain(const absl::Status& error, int32_t index) const;

  const Program& program_;
  Resources resources_;
  std::vector<ValueView> values_;
  std::vector<void*> addresses_;  // By storage.
  Arena arena_;
  ChunkPool bind_time_values_;
  std::vector<std::unique_ptr<OpState>> states_;  // By node.
  std::vector<std::unique_ptr<LateStep>> late_steps_;
  std::vector<Step> steps_;
  std::vector<ValueView> outputs_;
  bool bound_ = false;
};

}  // namespace stator
