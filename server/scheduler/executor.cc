#include "server/scheduler/executor.h"

#include <new>
#include <utility>

namespace stator {
namespace {

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("the server is out of memory"); }

}  // namespace

Executor::Executor(std::shared_ptr<const Module> module, const ModelInterface& interface,
                   const RuntimeOptions& options, ModelMetrics& metrics, int worker)
    : interface_(interface),
      runtime_(std::move(module), options),
      profile_(runtime_.module().step_count()),
      stacker_(runtime_.module().signature()),
      presented_(interface.outputs.size()),
      counters_(metrics.workers[worker]),
      ending_{&metrics, &counters_.outcomes} {
  deliveries_.reserve(1);
}

void Executor::Run(const Job& job, ThreadTeam* team) {
  if (const absl::Status status = Compute({&job, 1}, team); status.ok()) {
    FinishDelivered({&job, 1});
  } else {
    ending_.Finish(*job.call, status);
  }
}

bool Executor::RunTogether(std::span<const Job> jobs, ThreadTeam* team) {
  if (!Compute(jobs, team).ok()) return false;
  FinishDelivered(jobs);
  return true;
}

absl::Status Executor::Compute(std::span<const Job> jobs, ThreadTeam* team) {
  const bool is_alone = jobs.size() == 1;
  const ThreadTeam::Occupant occupant(team);
  // Only loops heed the signal, and a model that has one is never batched.
  const ScopedMode mode(
      {.profile = &profile_, .team = team, .stop = is_alone ? &jobs.front().call->stop : nullptr});
  const auto deliver = [&](std::span<const ValueView> outputs) {
    int64_t row = 0;
    for (const Job& job : jobs) {
      deliveries_.push_back(Deliver(outputs, job, is_alone ? std::nullopt : std::optional(row)));
      row += job.request.rows();
    }
  };
  deliveries_.clear();
  absl::Status status;
  try {
    deliveries_.reserve(jobs.size());
    status = runtime_.Run(is_alone ? jobs.front().request.inputs() : stacker_.Stack(jobs), deliver);
    counters_.RecordSteps(profile_);
  } catch (const std::bad_alloc&) {
    Trim();
    if (deliveries_.empty()) status = OutOfMemory();
  }
  PublishHeldBytes();
  return status;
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

void Executor::FinishDelivered(std::span<const Job> jobs) {
  const int64_t ended = NowNanos();
  RunReport report{{.bind = profile_.bound() - profile_.started(),
                    .compute = profile_.computed() - profile_.bound(),
                    .output = ended - profile_.computed()},
                   profile_,
                   runtime_};
  int64_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) rows += deliveries_[i].ok() ? jobs[i].request.rows() : 0;
  const auto successes = std::ranges::count_if(deliveries_, &absl::Status::ok);
  if (successes > 0) {
    counters_.RecordRun(report.phases, rows, interface_.has_batch_dimension ? rows : successes,
                        ended);
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    Call& call = *jobs[i].call;
    report.phases.queue = profile_.started() - call.received_nanos;
    report.phases.total = ended - call.received_nanos;
    if (deliveries_[i].ok()) counters_.RecordSuccess(report.phases);
    ending_.Finish(call, deliveries_[i], &report);
  }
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
