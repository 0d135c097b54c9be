#pragma once

#include <memory>
#include <optional>
#include <span>

#include "runtime/exec/lockstep_runner.h"
#include "runtime/exec/module.h"
#include "runtime/exec/runner.h"

namespace stator {

struct RuntimeOptions {
  // Bounds all working memory of a run: arenas, scratch, overflow and subgraphs.
  size_t memory_limit = size_t{1} << 30;
  // The most threads that one step may use. Scratch is planned for this many.
  int max_lanes = 1;
  // For tests: fills arenas with NaN before each run.
  bool poison_arena = false;
  // Gives working memory on the module's device, which is otherwise asked itself.
  Allocator* allocator = nullptr;
};

// One thread's means of running a module. Making one looks nothing up and takes no lock, and once
// it has seen a request, running that request again allocates nothing. Not thread-safe.
class StaticRuntime {
 public:
  explicit StaticRuntime(std::shared_ptr<const Module> module, const RuntimeOptions& options = {});
  ~StaticRuntime();

  // Runs in this thread's mode (mode.h). `inputs` follow the module's signature, in its order, and
  // have valid shapes and matching sizes. An error affects no later run.
  absl::Status Run(std::span<const ValueView> inputs, OutputSink sink) {
    const ExecutionMode mode = thread_mode;
    if (runner_ == nullptr) return RunAfresh(inputs, mode, sink);
    absl::Status status = runner_->Run(inputs, mode, sink);
    return status.ok() ? absl::OkStatus() : Recover(status, inputs, mode, sink);
  }

  // The same for several requests of any shapes at once (lockstep_runner.h). Not on a GPU.
  absl::Status RunEach(size_t count, InputsOfMember inputs, OutputSink sink);

  // By output; all are set at first. One that is cleared may come with zeros at padded positions,
  // and others are then spared the work (Module::padded_outputs()).
  std::span<uint8_t> wanted_outputs() { return wanted_outputs_; }

  // Gives all working memory back. The next run binds and plans afresh.
  void Trim() {
    runner_.reset();
    lockstep_.reset();
  }

  const Module& module() const { return *module_; }
  size_t arena_bytes() const {
    return memory_.held() + (lockstep_ != nullptr ? lockstep_->binding_bytes() : 0);
  }
  size_t LiveBytes() const { return runner_ != nullptr ? runner_->LiveBytes() : 0; }
  // The shapes are those of the last run; the data is gone.
  OperandSpan StepInputs(size_t step) const { return runner_->InputsOf(module_->step(step)); }
  // The same after RunEach().
  OperandSpan SharedStepInputs(size_t step) const {
    return lockstep_->InputsOf(module_->step(step));
  }
  // The same for any node.
  OperandSpan NodeInputs(int32_t node) const {
    return runner_->InputsOf(module_->program().nodes[node]);
  }
  // Names no node if the last run ran out of memory.
  Runner::Failure last_failure() const {
    return runner_ != nullptr ? runner_->last_failure() : Runner::Failure();
  }

 private:
  [[gnu::cold]] absl::Status Recover(const absl::Status& error, std::span<const ValueView> inputs,
                                     const ExecutionMode& mode, OutputSink sink);
  absl::Status RunAfresh(std::span<const ValueView> inputs, const ExecutionMode& mode,
                         OutputSink sink);

  std::shared_ptr<const Module> module_;
  RequestMemory memory_;
  Resources resources_;
  std::unique_ptr<Runner> runner_;  // Null until it runs, so a runtime that never does is small.
  std::unique_ptr<LockstepRunner> lockstep_;  // Likewise.
  std::vector<uint8_t> wanted_outputs_;
  std::optional<ValueView> own_input_;  // A view of those, if the program reads them.
};

}  // namespace stator
