#include "server/scheduler/request_queue.h"

#include <algorithm>
#include <utility>

namespace stator {

absl::StatusOr<int64_t> RequestQueue::Push(const std::shared_ptr<ServedModel>& model,
                                           const Job& job, int64_t now) {
  const bool was_empty = model->line_.empty();
  absl::StatusOr<int64_t> alarm = model->line_.Push(job, limits_, now);
  if (alarm.ok() && was_empty) waiting_.push_back(model);
  return alarm;
}

int64_t RequestQueue::Take(int64_t now, bool may_wait, Batch& batch) {
  int64_t earliest = kNever;
  auto best = waiting_.end();
  for (auto model = waiting_.begin(); model != waiting_.end(); ++model) {
    if (best != waiting_.end() && (*model)->used_nanos_ >= (*best)->used_nanos_) continue;
    const int64_t due = (*model)->line_.Plan(workers_, now, may_wait);
    if (due <= now) best = model;
    earliest = std::min(earliest, due);
  }
  if (best == waiting_.end()) return earliest;

  batch.model = *best;
  ServedModel& model = *batch.model;
  model.line_.Take(batch.jobs);
  if (model.line_.empty()) waiting_.erase(best);
  level_nanos_ = std::max(level_nanos_, model.used_nanos_);
  // Charged in advance, or else every free worker would find this model the neediest.
  batch.expected_nanos = model.line_.last_run_nanos();
  model.used_nanos_ = level_nanos_ + batch.expected_nanos;
  return now;
}

void RequestQueue::Done(const Batch& batch, int64_t nanos) {
  batch.model->line_.Done(batch.jobs, nanos);
  batch.model->used_nanos_ += nanos - batch.expected_nanos;
}

int64_t RequestQueue::DropStopped(int64_t now, std::vector<DroppedCalls>& dropped) {
  int64_t alarm = kNever;
  std::erase_if(waiting_, [&](const std::shared_ptr<ServedModel>& model) {
    std::vector<Dropped> calls;
    alarm = std::min(alarm, model->line_.DropStopped(now, calls));
    if (!calls.empty()) dropped.push_back({model, std::move(calls)});
    return model->line_.empty();
  });
  return alarm;
}

}  // namespace stator
