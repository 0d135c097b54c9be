#pragma once

#include "runtime/exec/arena.h"
#include "runtime/exec/runner.h"

namespace stator {

// Runs a program on the CPU: a model's main graph, or the body of an If or a Loop.
class GraphRunner final : public Runner {
 public:
  GraphRunner(const Program& program, const Resources& resources);

  absl::Status Run(std::span<const ValueView> inputs, const ExecutionMode& mode,
                   OutputSink sink) override;
  size_t LiveBytes() const override { return arena_.LiveBytes(); }

 private:
  struct Step {
    StepFn run;
    OpState* state;
    const int32_t* storages;
    int32_t output_count;
    StepFn compute;  // What `run` is, unless the node is late or has nothing to do.
  };
  struct LateStep : OpState {
    GraphRunner* runner = nullptr;
    int32_t node = 0;
  };

  [[gnu::noinline]] absl::Status Bind(const ExecutionMode& mode);
  static void BindAndRun(OpState& state, Frame& frame);
  [[gnu::always_inline]] inline absl::Status RunSteps(const ExecutionMode& mode);
  void Observe(Observer& observer, size_t step) const;

  Arena arena_;
  std::vector<std::unique_ptr<LateStep>> late_steps_;
  std::vector<Step> steps_;
};

}  // namespace stator
