#include "server/scheduler/executor.h"

#include <new>
#include <utility>

namespace stator {
namespace {

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("the server is out of memory"); }

bool IsPlain(const ModelInterface& interface) {
  int place = 0;
  return std::ranges::all_of(interface.outputs, [&](const ModelInterface::Output& output) {
    return output.index == place++ && !output.reshape;
  });
}

}  // namespace

Executor::Executor(std::shared_ptr<const Module> module, const ModelInterface& interface,
                   const RuntimeOptions& options, ModelMetrics& metrics, int worker)
    : interface_(interface),
      runtime_(std::move(module), options),
      profile_(runtime_.module().step_count()),
      stacker_(runtime_.module().signature()),
      presented_(interface.outputs.size()),
      counters_(metrics.workers[worker]),
      ending_{&metrics, &counters_.outcomes},
      is_plain_(IsPlain(interface)) {}

void Executor::Run(const Job& job, ThreadTeam* team) {
  profile_.insists_on_steps = job.call->wants_profile;
  absl::Status status;
  status.Update(
      Compute(job.request.inputs(), team, &job.call->stop, [&](std::span<const ValueView> outputs) {
        status = is_plain_ ? job.call->Deliver(outputs, job.request.outputs())
                           : Deliver(outputs, job, std::nullopt);
      }));
  if (status.ok()) {
    RunReport report = RecordRun(job.request.rows(), 1);
    FinishSuccess(*job.call, report);
  } else {
    ending_.Finish(*job.call, status);
  }
}

bool Executor::RunTogether(std::span<const Job> jobs, ThreadTeam* team) {
  std::span<const ValueView> inputs;
  try {
    deliveries_.clear();
    deliveries_.reserve(jobs.size());
    inputs = stacker_.Stack(jobs);
  } catch (const std::bad_alloc&) {
    return false;
  }
  profile_.insists_on_steps =
      std::ranges::any_of(jobs, [](const Job& job) { return job.call->wants_profile; });
  int64_t rows = 0;
  int64_t successes = 0;
  const auto deliver = [&](std::span<const ValueView> outputs) {
    int64_t first_row = 0;
    for (const Job& job : jobs) {
      if (deliveries_.emplace_back(Deliver(outputs, job, first_row)).ok()) {
        rows += job.request.rows();
        ++successes;
      }
      first_row += job.request.rows();
    }
  };
  // Only loops heed a stop signal, and a model that has one is never batched.
  Compute(inputs, team, nullptr, deliver).IgnoreError();
  if (deliveries_.empty()) return false;
  std::optional<RunReport> report;
  if (successes > 0) report.emplace(RecordRun(rows, successes));
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (deliveries_[i].ok()) {
      FinishSuccess(*jobs[i].call, *report);
    } else {
      ending_.Finish(*jobs[i].call, deliveries_[i]);
    }
  }
  return true;
}

inline absl::Status Executor::Compute(std::span<const ValueView> inputs, ThreadTeam* team,
                                      const StopSignal* stop, OutputSink sink) try {
  const ThreadTeam::Occupant occupant(team);
  const ScopedMode mode({.profile = &profile_, .team = team, .stop = stop});
  absl::Status status = runtime_.Run(inputs, sink);
  ended_nanos_ = NowNanos();
  counters_.RecordSteps(profile_);
  PublishHeldBytes();
  return status;
} catch (const std::bad_alloc&) {
  ended_nanos_ = NowNanos();
  Trim();
  return OutOfMemory();
}

absl::Status Executor::Deliver(std::span<const ValueView> outputs, const Job& job,
                               std::optional<int64_t> first_row) try {
  for (const int index : job.request.outputs()) {
    const ModelInterface::Output& output = interface_.outputs[index];
    const ValueView& whole = outputs[output.index];
    ValueView& view = presented_[index] =
        first_row ? stacker_.Rows(whole, output.index, *first_row, job.request.rows()) : whole;
    if (output.reshape && !output.reshape->Apply(view.shape)) {
      return absl::InternalError(Cat("output ", Quoted(interface_.signature.outputs[index].name),
                                     ": its configured reshape expects ", output.reshape->from,
                                     ", and the model gave ", view.shape));
    }
  }
  return job.call->Deliver(presented_, job.request.outputs());
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

inline RunReport Executor::RecordRun(int64_t rows, int64_t requests) {
  const Phases phases{.bind = profile_.bound() - profile_.started(),
                      .compute = profile_.computed() - profile_.bound(),
                      .output = ended_nanos_ - profile_.computed()};
  counters_.RecordRun(phases, rows, interface_.has_batch_dimension ? rows : requests, ended_nanos_);
  return {phases, profile_, runtime_};
}

inline void Executor::FinishSuccess(Call& call, RunReport& report) {
  report.phases.queue = profile_.started() - call.received_nanos;
  report.phases.total = ended_nanos_ - call.received_nanos;
  counters_.RecordSuccess(report.phases);
  ending_.Finish(call, absl::OkStatus(), &report);
}

absl::Status Executor::Rehearse(std::span<const ValueView> inputs, const StopSignal& stop,
                                OutputSink sink) {
  const ScopedMode mode({.profile = &profile_, .stop = &stop});
  absl::Status status = runtime_.Run(inputs, sink);
  if (!status.ok()) runtime_.Trim();
  warm_bytes_ = HeldBytes();
  PublishHeldBytes();
  return status;
}

bool Executor::IsOutsized() const {
  // Below this, giving memory back saves less than the next request pays to fault it in again.
  constexpr size_t kWorthReturning = size_t{8} << 20;
  return HeldBytes() > 2 * warm_bytes_ + kWorthReturning;
}

void Executor::Trim() {
  stacker_.Trim();
  runtime_.Trim();
  PublishHeldBytes();
}

}  // namespace stator
