#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "server/scheduler/served_model.h"

namespace stator {

// For each model.
struct QueueLimits {
  size_t max_size = 1024;
  size_t max_bytes = size_t{1} << 30;
};

// Whoever holds a job must finish its call.
struct Job {
  std::shared_ptr<ServedModel> model;
  ValidRequest request;
  Call* call;
};

// The requests that wait for a worker: a bounded line for each model, and the lines take turns.
// Keeps the models' depth gauges. Not thread-safe.
class RequestQueue {
 public:
  explicit RequestQueue(const QueueLimits& limits) : limits_(limits) {}

  bool empty() const { return lines_.empty(); }

  // UNAVAILABLE if the job would take its model's line over a limit.
  absl::Status Push(const Job& job);
  // The queue must not be empty.
  Job Pop();

  // Takes out the jobs that are cancelled, or expired at `now_nanos`.
  std::vector<Job> TakeStopped(int64_t now_nanos);
  // The largest int64_t if no job has a deadline.
  int64_t EarliestDeadline() const;

 private:
  struct Line {
    ModelMetrics* metrics;  // Identifies the model, which the jobs keep alive.
    std::deque<Job> jobs;
    size_t bytes = 0;

    void PublishDepth() const { metrics->queue_depth.Set(std::ssize(jobs)); }
  };

  QueueLimits limits_;
  std::list<Line> lines_;  // None is empty. The first is served next.
  std::list<Line> spare_;  // Emptied lines, so that sparse traffic does not build one per request.
};

}  // namespace stator
