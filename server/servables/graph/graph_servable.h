// A model that is one ONNX or torch.export file.
#pragma once

#include <memory>

#include "server/model/servable.h"
#include "server/servables/graph/stacker.h"

namespace stator {

ModelFacts FactsOf(const Module& module);

class GraphInstance final : public Instance {
 public:
  GraphInstance(std::shared_ptr<const Module> module, const RuntimeOptions& options);

  absl::Status Run(std::span<const Job> jobs, OutputSink deliver) override {
    ran_in_lockstep_ = false;
    if (can_spare_outputs_) NoteWantedOutputs(jobs);
    if (jobs.size() == 1) return runtime_.Run(jobs.front().request.inputs(), deliver);
    return RunSeveral(jobs, deliver);
  }
  absl::Status Rehearse(std::span<const ValueView> inputs, OutputSink sink) override;
  absl::StatusOr<std::vector<Tensor>> MakeUpInputs(const Signature& signature,
                                                   TrialRun run) override {
    return FindSampleInputs(signature, runtime_, run);
  }
  std::string TraceNan(std::span<const ValueView> inputs) override;
  size_t held_bytes() const override { return runtime_.arena_bytes() + stacker_.held_bytes(); }
  void Trim() override;
  Shape InputOf(size_t step, size_t input) const override;

  const StaticRuntime& runtime() const { return runtime_; }

 private:
  [[gnu::noinline]] void NoteWantedOutputs(std::span<const Job> jobs);
  absl::Status RunSeveral(std::span<const Job> jobs, OutputSink deliver);
  absl::Status RunStacked(std::span<const Job> jobs, OutputSink deliver);

  StaticRuntime runtime_;
  Stacker stacker_;
  std::vector<ValueView> rows_;  // One job's part of each output.
  const bool can_spare_outputs_ = !runtime_.module().padded_outputs().empty();
  bool ran_in_lockstep_ = false;
};

class GraphServable final : public Servable {
 public:
  explicit GraphServable(std::shared_ptr<const Module> module)
      : Servable(FactsOf(*module)), module_(std::move(module)) {}

  bool CanMerge(const ValidRequest& a, const ValidRequest& b) const override {
    return facts().merges_any_shapes ? a.rows() > 0 && b.rows() > 0 : CanStack(a, b);
  }
  std::unique_ptr<Instance> NewInstance(const RuntimeOptions& options) const override {
    return std::make_unique<GraphInstance>(module_, options);
  }

 private:
  const std::shared_ptr<const Module> module_;
};

}  // namespace stator
