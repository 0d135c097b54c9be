#include "runtime/exec/graph_runner.h"

namespace stator {
namespace {

using Timing = ProgramNode::Timing;

void DoNothing(OpState& /*state*/, Frame& /*frame*/) {}

}  // namespace

GraphRunner::GraphRunner(const Program& program, const Resources& resources)
    : Runner(program, resources), arena_(program.storages, addresses_, resources.memory) {
  for (const int32_t index : program.steps) {
    const ProgramNode& node = program.nodes[index];
    Step& step = steps_.emplace_back(Step{DoNothing, states_[index].get(), program.StoragesOf(node),
                                          node.output_count, node.op->step()});
    if (node.timing != Timing::kLate) continue;
    LateStep& late = *late_steps_.emplace_back(std::make_unique<LateStep>());
    late.runner = this;
    late.node = index;
    step.run = BindAndRun;
    step.state = &late;
  }
}

absl::Status GraphRunner::Run(std::span<const ValueView> inputs, const ExecutionMode& mode,
                              OutputSink sink) {
  if (mode.profile != nullptr) mode.profile->Start();
  if (!AcceptInputs(inputs)) STATOR_RETURN_IF_ERROR(Bind(mode));
  STATOR_RETURN_IF_ERROR(arena_.Commit());
  if (resources_.poison_arena) arena_.Poison();
  STATOR_RETURN_IF_ERROR(RunSteps(mode));
  Deliver(sink);
  // Merges overflow now, so that the next run does not pay for this one. If memory is short, the
  // next run tries again and reports it.
  arena_.Commit().IgnoreError();
  return absl::OkStatus();
}

absl::Status GraphRunner::Bind(const ExecutionMode& mode) {
  const auto require = [this](int32_t storage, size_t bytes) {
    arena_.Require(storage, bytes);
    return absl::OkStatus();
  };
  return BindChanges(resources_, mode, require, [this](const ProgramNode& node, bool has_work) {
    Step& step = steps_[node.step];
    step.run = has_work ? step.compute : DoNothing;
  });
}

// A step like any other, so that graphs with no late nodes pay nothing for them.
void GraphRunner::BindAndRun(OpState& state, Frame& frame) {
  const auto& late = static_cast<const LateStep&>(state);
  GraphRunner& runner = *late.runner;
  const absl::StatusOr<bool> has_work = runner.BindNode(
      late.node, runner.resources_, frame.mode(),
      [&](int32_t storage, size_t bytes) { return runner.arena_.RequireNow(storage, bytes); });
  if (!has_work.ok()) {
    frame.Fail(has_work.status());
  } else if (*has_work) {
    runner.program_.nodes[late.node].op->step()(*runner.states_[late.node], frame);
  }
}

absl::Status GraphRunner::RunSteps(const ExecutionMode& mode) {
  Profile* const profile = mode.profile;
  Observer* const observer = mode.observer;
  Frame frame(addresses_.data(), mode);
  if (profile != nullptr) {
    profile->marks_.front() = NowNanos();
    frame.SkipStopPointsUntil(profile->marks_.front() + kStopPointNanos);
  }
  size_t index = 0;
  for (const Step& step : steps_) {
    frame.Select(step.storages, step.output_count);
    step.run(*step.state, frame);
    if (!frame.status().ok()) [[unlikely]] {
      return Explain(frame.status(), program_.steps[index]);
    }
    if (observer != nullptr) Observe(*observer, index);
    ++index;
    if (profile != nullptr) {
      const int64_t now = profile->marks_[profile->steps_run_ = index] = NowNanos();
      if (!frame.IsStopPointDue(now)) [[likely]] {
        continue;
      }
    } else if (!mode.has_stop_points() || !frame.IsStopPointDue(CoarseNanos())) {
      continue;
    }
    if (index == steps_.size()) break;
    frame.UseStopPoint();
    if (!frame.status().ok()) return Explain(frame.status(), program_.steps[index]);
  }
  if (profile != nullptr) profile->computed_ = profile->marks_[index];
  return absl::OkStatus();
}

void GraphRunner::Observe(Observer& observer, size_t step) const {
  const ProgramNode& node = program_.nodes[program_.steps[step]];
  observer.OnStep(
      step, InputsOf(node),
      {program_.OutputsOf(node), program_.StoragesOf(node) + 1, values_.data(), addresses_.data()});
}

}  // namespace stator
