#include "server/scheduler/request_queue.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace stator {

absl::Status RequestQueue::Push(const Job& job) {
  ModelMetrics* const metrics = job.model->metrics().get();
  auto line = std::ranges::find(lines_, metrics, &Line::metrics);
  const bool is_new = line == lines_.end();
  const size_t size = is_new ? 0 : line->jobs.size();
  const size_t bytes = is_new ? 0 : line->bytes;
  if (size >= limits_.max_size) {
    return absl::UnavailableError(
        Cat("the queue is full: ", size, " requests are waiting (--max-queue-size)"));
  }
  if (job.request.bytes() > limits_.max_bytes - bytes) {
    return absl::UnavailableError(Cat("the queue is full: it holds ", bytes, " of ",
                                      limits_.max_bytes, " bytes, and the request has ",
                                      job.request.bytes(), " (--max-queue-bytes)"));
  }
  if (is_new) {
    if (spare_.empty()) spare_.emplace_back();
    line = spare_.begin();
    lines_.splice(lines_.end(), spare_, line);
    line->metrics = metrics;
  }
  line->jobs.push_back(job);
  line->bytes += job.request.bytes();
  line->PublishDepth();
  return absl::OkStatus();
}

Job RequestQueue::Pop() {
  Line& line = lines_.front();
  Job job = std::move(line.jobs.front());
  line.jobs.pop_front();
  line.bytes -= job.request.bytes();
  line.PublishDepth();
  std::list<Line>& next = line.jobs.empty() ? spare_ : lines_;
  next.splice(next.end(), lines_, lines_.begin());
  return job;
}

std::vector<Job> RequestQueue::TakeStopped(int64_t now_nanos) {
  std::vector<Job> stopped;
  for (auto next = lines_.begin(); next != lines_.end();) {
    const auto line = next++;
    std::erase_if(line->jobs, [&](const Job& job) {
      if (job.call->stop.Check(now_nanos).ok()) return false;
      line->bytes -= job.request.bytes();
      stopped.push_back(job);
      return true;
    });
    line->PublishDepth();
    if (line->jobs.empty()) spare_.splice(spare_.end(), lines_, line);
  }
  return stopped;
}

int64_t RequestQueue::EarliestDeadline() const {
  int64_t earliest = std::numeric_limits<int64_t>::max();
  for (const Line& line : lines_) {
    for (const Job& job : line.jobs) earliest = std::min(earliest, job.call->stop.deadline_nanos);
  }
  return earliest;
}

}  // namespace stator
