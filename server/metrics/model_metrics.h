// What is counted for one model version. docs/metrics.md describes the series made from it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/profile.h"
#include "server/metrics/counters.h"
#include "server/metrics/slow_requests.h"
#include "server/model/outcome.h"

namespace stator {

inline constexpr auto kDurationBounds = std::to_array<int64_t>(
    {10'000, 25'000, 50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000,
     25'000'000, 50'000'000, 100'000'000, 250'000'000, 500'000'000, 1'000'000'000, 2'500'000'000,
     5'000'000'000, 10'000'000'000});
inline constexpr auto kRowBounds =
    std::to_array<int64_t>({1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024});

using DurationHistogram = Histogram<kDurationBounds>;

struct StepCounters {
  Counter nanos;
  Counter calls;
};

struct StepTotals {
  int64_t nanos = 0;
  int64_t calls = 0;
};

// The runs of one batch size, and their nanoseconds.
struct BatchCounters {
  Counter runs, bind, compute, output;
};

// Only its worker writes it. Aligned so that two workers share no cache line.
struct alignas(64) WorkerCounters {
  void RecordSteps(const Profile& profile) {
    StepCounters* const counters = steps.data();
    for (size_t i = 0, count = profile.steps_run(); i < count; ++i) {
      counters[i].nanos.Add(profile.step_nanos(i));
      counters[i].calls.Add(1);
    }
    if (profile.tokens != 0) tokens.Add(profile.tokens);
  }

  [[gnu::always_inline]] void RecordSuccess(const Phases& phases) {
    queue.Observe(phases.queue);
    bind.Observe(phases.bind);
    compute.Observe(phases.compute);
    output.Observe(phases.output);
    total.Observe(phases.total);
  }

  void RecordWithoutRun(const Phases& phases) {
    queue.Observe(phases.queue);
    total.Observe(phases.total);
  }

  // Once for all the requests of a run. `batch_size` is what Triton would call it: the rows, or
  // the requests of a model that has no batch axis.
  void RecordRun(const Phases& phases, int64_t row_count, int64_t batch_size, int64_t now_nanos) {
    rows.Observe(row_count);
    inferences.Add(batch_size);
    last_run_nanos.Set(now_nanos);
    if (batch_size >= std::ssize(by_batch_size)) return;
    BatchCounters& batch = by_batch_size[batch_size];
    batch.runs.Add(1);
    batch.bind.Add(phases.bind);
    batch.compute.Add(phases.compute);
    batch.output.Add(phases.output);
  }

  OutcomeCounts outcomes;
  DurationHistogram queue, bind, compute, output, total;
  Histogram<kRowBounds> rows;
  Counter inferences;
  Counter tokens;
  Counter last_run_nanos;
  Counter running_since;  // 0 between runs.
  Counter arena_bytes;
  std::vector<StepCounters> steps;               // Grouped by operator only at scrape time.
  std::array<BatchCounters, 257> by_batch_size;  // Clients choose sizes, so the table has an end.
};

// Of the requests that succeeded. Any thread may write them.
struct CacheCounts {
  bool is_used = false;  // Fixed at load.
  std::atomic<int64_t> hits = 0, hit_nanos = 0, misses = 0, miss_nanos = 0;
};

// Requests that the model ran, and answered with an error of its own. They failed, but Triton's
// statistics have them as successes, so they are kept apart. One thread at a time writes it, but
// for `outcomes`.
struct ReturnedErrors {
  OutcomeCounts outcomes;
  Counter inferences;
  Counter runs;  // Those in which no request succeeded.
  Counter queue_nanos, bind_nanos, compute_nanos, output_nanos;
};

// Any thread may read it. Its layout is fixed at load, so recording never allocates.
struct ModelMetrics {
  ModelMetrics(std::string model_name, std::string model_version, const ModelFacts& facts,
               int worker_count, const SlowOptions& slow_options = {});

  // Sums over the workers.
  int64_t Requests(Outcome outcome) const {
    return RequestsButReturnedErrors(outcome) + returned_errors.outcomes.count(outcome);
  }
  int64_t RequestsButReturnedErrors(Outcome outcome) const;
  int64_t ArenaBytes() const;
  // The age of the oldest run in progress, or 0.
  int64_t LongestRunNanos() const;
  StepTotals TotalsOf(size_t step) const;
  std::map<std::string_view, StepTotals> OpTotals() const;

  const std::string model;
  const std::string version;
  const size_t weight_bytes;
  const bool counts_tokens;
  const int64_t created_nanos = NowNanos();
  const std::vector<StepInfo> steps;
  // By executor (on the CPU, a worker has a spare too), and one for what no executor answers.
  std::vector<WorkerCounters> workers;
  SlowRequests slow;
  CacheCounts cache;
  ReturnedErrors returned_errors;
  OutcomeCounts no_worker;  // Requests that no worker ran.
  Counter queue_depth;      // Written under its line's lock.
  Counter load_nanos;       // Of loading and warming.
};

}  // namespace stator
