#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/scheduler/served_model.h"

namespace stator {

// What a worker runs next. Using one again makes taking free of allocation.
struct Batch {
  std::shared_ptr<ServedModel> model;
  std::vector<Job> jobs;
  int64_t expected_nanos = 0;
};

struct DroppedCalls {
  std::shared_ptr<ServedModel> model;
  std::vector<Dropped> calls;
};

// The lines of all models, and whose turn it is: that of the model which has had the least time on
// the workers. Time that a model did not ask for is not saved up. Reads no clock. Not thread-safe.
class RequestQueue {
 public:
  RequestQueue(const QueueLimits& limits, int workers) : limits_(limits), workers_(workers) {}

  bool empty() const { return waiting_.empty(); }

  // As WaitingLine::Push().
  absl::StatusOr<int64_t> Push(const std::shared_ptr<ServedModel>& model, const Job& job,
                               int64_t now);

  // Fills `batch`, which has no model, if one may run now. Otherwise returns when one will, unless
  // the queue changes first. Done() follows each batch, with the time that it took.
  int64_t Take(int64_t now, bool may_wait, Batch& batch);
  static void Done(const Batch& batch, int64_t nanos);

  // As WaitingLine::DropStopped().
  int64_t DropStopped(int64_t now, std::vector<DroppedCalls>& dropped);

 private:
  QueueLimits limits_;
  int workers_;
  std::vector<std::shared_ptr<ServedModel>> waiting_;  // Those whose line is not empty.
  int64_t level_nanos_ = 0;  // The time used by the model that was served last, before that run.
};

}  // namespace stator
