#include "server/metrics/statistics.h"

#include <algorithm>
#include <chrono>

#include "runtime/core/clock.h"

namespace stator {
namespace {

void Add(TimedCount& sum, int64_t count, int64_t nanos) {
  sum.count += count;
  sum.nanos += nanos;
}

void Add(TimedCount& sum, const DurationHistogram& phase) { Add(sum, phase.count(), phase.sum()); }

std::vector<BatchStatistics> BatchesOf(const ModelMetrics& metrics) {
  std::vector<BatchStatistics> batches;
  for (int64_t size = 0; size < std::ssize(metrics.workers.front().by_batch_size); ++size) {
    BatchStatistics sum{.batch_size = size};
    for (const WorkerCounters& worker : metrics.workers) {
      const BatchCounters& batch = worker.by_batch_size[size];
      const int64_t runs = batch.runs.value();
      Add(sum.compute_input, runs, batch.bind.value());
      Add(sum.compute_infer, runs, batch.compute.value());
      Add(sum.compute_output, runs, batch.output.value());
    }
    if (sum.compute_infer.count > 0) batches.push_back(sum);
  }
  return batches;
}

void AddReturnedErrors(Statistics& sum, const ModelMetrics& metrics) {
  const ReturnedErrors& errors = metrics.returned_errors;
  int64_t count = 0;
  for (size_t i = 0; i < kOutcomeNames.size(); ++i) {
    count += errors.outcomes.count(static_cast<Outcome>(i));
  }
  sum.inference_count += errors.inferences.value();
  sum.execution_count += errors.runs.value();
  if (metrics.cache.is_used) sum.cache_miss.count += count;
  Add(sum.success, count, errors.outcomes.failure_nanos());
  Add(sum.queue, count, errors.queue_nanos.value());
  Add(sum.compute_input, count, errors.bind_nanos.value());
  Add(sum.compute_infer, count, errors.compute_nanos.value());
  Add(sum.compute_output, count, errors.output_nanos.value());
}

}  // namespace

int64_t EpochMillis(int64_t monotonic_nanos) {
  const auto then =
      std::chrono::system_clock::now() - std::chrono::nanoseconds(NowNanos() - monotonic_nanos);
  return std::chrono::duration_cast<std::chrono::milliseconds>(then.time_since_epoch()).count();
}

Statistics StatisticsOf(const ModelMetrics& metrics) {
  Statistics sum{.batches = BatchesOf(metrics)};
  sum.cache_hit = {metrics.cache.hits, metrics.cache.hit_nanos};
  sum.cache_miss = {metrics.cache.misses, metrics.cache.miss_nanos};
  int64_t last_run = 0;
  sum.fail.nanos = metrics.no_worker.failure_nanos();
  for (const WorkerCounters& worker : metrics.workers) {
    last_run = std::max(last_run, worker.last_run_nanos.value());
    sum.inference_count += worker.inferences.value();
    sum.execution_count += worker.rows.count();
    sum.fail.nanos += worker.outcomes.failure_nanos();
    Add(sum.success, worker.total);
    Add(sum.queue, worker.queue);
    Add(sum.compute_input, worker.bind);
    Add(sum.compute_infer, worker.compute);
    Add(sum.compute_output, worker.output);
  }
  for (size_t i = 0; i < kOutcomeNames.size(); ++i) {
    const auto outcome = static_cast<Outcome>(i);
    if (outcome != Outcome::kOk) sum.fail.count += metrics.RequestsButReturnedErrors(outcome);
  }
  AddReturnedErrors(sum, metrics);
  if (last_run != 0) sum.last_inference_epoch_ms = EpochMillis(last_run);
  return sum;
}

}  // namespace stator
