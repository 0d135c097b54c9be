#include "server/scheduler/executor.h"

#include <new>
#include <utility>

namespace stator {

Executor::Executor(std::shared_ptr<const Module> module, const RuntimeOptions& options,
                   ModelMetrics& metrics, int worker)
    : runtime_(std::move(module), options),
      profile_(runtime_.module().step_count()),
      counters_(metrics.workers[worker]),
      ending_{&metrics, &counters_.outcomes} {}

void Executor::Run(const ValidRequest& request, Call& call, ThreadTeam* team) {
  const absl::Status status = Compute(request, call, team);
  const int64_t ended = NowNanos();
  counters_.RecordSteps(profile_);
  PublishArenaBytes();
  if (!status.ok()) {
    ending_.Finish(call, status);
    return;
  }
  const RunReport report{{.queue = profile_.started() - call.received_nanos,
                          .bind = profile_.bound() - profile_.started(),
                          .compute = profile_.computed() - profile_.bound(),
                          .output = ended - profile_.computed(),
                          .total = ended - call.received_nanos},
                         profile_,
                         runtime_};
  counters_.RecordSuccess(report.phases, request.rows());
  ending_.Finish(call, status, &report);
}

absl::Status Executor::Compute(const ValidRequest& request, Call& call, ThreadTeam* team) {
  const ThreadTeam::Occupant occupant(team);
  const ScopedMode mode({.profile = &profile_, .team = team, .stop = &call.stop});
  try {
    absl::Status delivery;
    STATOR_RETURN_IF_ERROR(runtime_.Run(request.inputs(), [&](std::span<const ValueView> outputs) {
      delivery = call.Deliver(outputs, request.outputs());
    }));
    return delivery;
  } catch (const std::bad_alloc&) {
    runtime_.Trim();
    return absl::ResourceExhaustedError("the server is out of memory");
  }
}

absl::Status Executor::Warm(std::span<const ValueView> inputs, const StopSignal& stop) {
  const ScopedMode mode({.profile = &profile_, .stop = &stop});
  absl::Status status = runtime_.Run(inputs, [](std::span<const ValueView> /*outputs*/) {});
  if (!status.ok()) runtime_.Trim();
  warm_arena_bytes_ = runtime_.arena_bytes();
  PublishArenaBytes();
  return status;
}

bool Executor::IsOutsized() const {
  // Below this, giving memory back saves less than the next request pays to fault it in again.
  constexpr size_t kWorthReturning = size_t{8} << 20;
  return runtime_.arena_bytes() > 2 * warm_arena_bytes_ + kWorthReturning;
}

void Executor::Trim() {
  runtime_.Trim();
  PublishArenaBytes();
}

void Executor::PublishArenaBytes() {
  counters_.arena_bytes.Set(static_cast<int64_t>(runtime_.arena_bytes()));
}

}  // namespace stator
