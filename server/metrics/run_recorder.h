#pragma once

#include "server/metrics/model_metrics.h"
#include "server/model/inference_call.h"

namespace stator {

// A run whose outputs have been delivered, or that has failed.
struct EndedRun {
  const Profile& profile;
  const StepShapes& shapes;
  int64_t ended_nanos;
  size_t requests = 1;
};

// Writes runs into one set of a model's counters. Allocates nothing. Not thread-safe.
class RunRecorder {
 public:
  // `metrics` must outlive it, and nothing else may write its `workers[counters]`.
  RunRecorder(ModelMetrics& metrics, int counters, int worker, bool has_batch_dimension)
      : metrics_(metrics),
        counters_(metrics.workers[counters]),
        worker_(worker),
        has_batch_dimension_(has_batch_dimension) {}

  WorkerCounters& counters() const { return counters_; }

  // Once for a run, with the rows and the number of the requests that succeeded.
  [[gnu::always_inline]] RunReport RecordRun(const EndedRun& run, int64_t rows, int64_t successes) {
    const Profile& profile = run.profile;
    const Phases phases{.bind = profile.bound() - profile.started(),
                        .compute = profile.computed() - profile.bound(),
                        .output = run.ended_nanos - profile.computed()};
    counters_.RecordRun(phases, rows, has_batch_dimension_ ? rows : successes, run.ended_nanos);
    return {phases, profile, metrics_.steps, run.shapes};
  }

  // Then for each of those. Makes `report` that request's.
  [[gnu::flatten]] void RecordSuccess(const EndedRun& run, const Job& job, RunReport& report) {
    report.phases.queue = run.profile.started() - job.call->received_nanos;
    report.phases.total = run.ended_nanos - job.call->received_nanos;
    counters_.RecordSuccess(report.phases);
    if (metrics_.slow.Wants(report.phases.total, run.ended_nanos)) [[unlikely]] {
      KeepSlow(run, job, report.phases, Outcome::kOk);
    }
  }

  // For a request that the model answered with an error. `counts_run` once for a run that had no
  // success.
  void RecordReturnedError(const EndedRun& run, const Job& job, bool counts_run);

  // Keeps the profile of a run that a deadline or a cancellation ended.
  void RecordStopped(const EndedRun& run, const Job& job, Outcome outcome);

 private:
  void KeepSlow(const EndedRun& run, const Job& job, const Phases& phases, Outcome outcome);

  ModelMetrics& metrics_;
  WorkerCounters& counters_;
  const int worker_;
  const bool has_batch_dimension_;
};

}  // namespace stator
