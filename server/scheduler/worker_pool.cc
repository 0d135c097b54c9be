#include "server/scheduler/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace stator {
namespace {

void WaitUntil(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, int64_t time) {
  if (time == kNever) {
    changed.wait(lock);
  } else {
    changed.wait_for(lock, std::chrono::nanoseconds(time - NowNanos()));
  }
}

}  // namespace

// One thread of the pool, between its visits to the queue.
class WorkerPool::Worker {
 public:
  Worker(int index, const PoolOptions& options) : index_(index), options_(options) {}

  // Finishes every call of the batch.
  void Run(const Batch& batch) {
    ServedModel& model = *batch.model;
    Executor& executor = model.executors()[index_];
    live_.clear();
    const int64_t now = NowNanos();
    for (const Job& job : batch.jobs) {
      if (!FinishIfStopped(model, job, now)) live_.push_back(job);
    }
    if (live_.size() == 1) {
      executor.Run(live_.front(), options_.team);
    } else if (!live_.empty() && !executor.RunTogether(live_, options_.team)) {
      for (const Job& job : live_) {
        if (!FinishIfStopped(model, job, NowNanos())) executor.Run(job, options_.team);
      }
    }
    if (executor.IsOutsized()) NoteOutsized(batch.model);
  }

  int64_t trim_due() const { return outsized_.empty() ? kNever : outsized_.front().due; }

  void TrimOne() {
    if (const auto model = outsized_.front().model.lock()) model->executors()[index_].Trim();
    outsized_.erase(outsized_.begin());
  }

 private:
  struct Outsized {
    std::weak_ptr<ServedModel> model;
    int64_t due;
  };

  static bool FinishIfStopped(const ServedModel& model, const Job& job, int64_t now) {
    const absl::Status status = job.call->stop.Check(now);
    if (!status.ok()) Ending::NeverRun(*model.metrics()).Finish(*job.call, status);
    return !status.ok();
  }

  void NoteOutsized(const std::shared_ptr<ServedModel>& model) {
    std::erase_if(outsized_, [&](const Outsized& entry) { return entry.model.lock() == model; });
    outsized_.push_back(
        {model, NowNanos() + std::chrono::nanoseconds(options_.trim_after).count()});
  }

  const int index_;
  const PoolOptions& options_;
  std::vector<Job> live_;
  std::vector<Outsized> outsized_;  // Models whose arena here is outsized, the first due first.
};

WorkerPool::WorkerPool(const PoolOptions& options)
    : options_(options), queue_(options.queue, options.workers) {
  for (int worker = 0; worker < options.workers; ++worker) {
    workers_.emplace_back([this, worker] { Work(worker); });
  }
  timer_ = std::thread([this] { Expire(); });
}

WorkerPool::~WorkerPool() {
  Close();
  for (std::thread& worker : workers_) worker.join();
  {
    const Lock lock(mutex_);
    drained_ = true;
  }
  alarm_changed_.notify_one();
  timer_.join();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's pointer may end with its call.
void WorkerPool::Submit(std::shared_ptr<ServedModel> model, const RequestView& request,
                        Call& call) {
  const absl::StatusOr<ValidRequest> valid =
      ValidRequest::Validate(model->setup().interface, request, call.storage);
  const absl::Status status = valid.ok() ? Admit(model, {*valid, &call}) : valid.status();
  if (!status.ok()) Ending::NeverRun(*model->metrics()).Finish(call, status);
}

absl::Status WorkerPool::Admit(const std::shared_ptr<ServedModel>& model, const Job& job) {
  const int64_t now = NowNanos();
  Lock lock(mutex_);
  if (closed_) return absl::UnavailableError("the server is shutting down");
  // Under the lock, so that a cancellation either is seen here or finds the job in the queue.
  STATOR_RETURN_IF_ERROR(job.call->stop.Check(now));
  STATOR_ASSIGN_OR_RETURN(const int64_t alarm, queue_.Push(model, job, now));
  // Clients mostly use one timeout, so a new deadline is seldom the earliest.
  const bool is_earliest = alarm < alarm_nanos_;
  if (is_earliest) alarm_nanos_ = alarm;
  lock.unlock();
  work_changed_.notify_one();
  if (is_earliest) alarm_changed_.notify_one();
  return absl::OkStatus();
}

void WorkerPool::FinishCancelled() {
  Lock lock(mutex_);
  FinishStopped(lock);
}

void WorkerPool::Close() {
  {
    const Lock lock(mutex_);
    closed_ = true;
  }
  work_changed_.notify_all();
}

void WorkerPool::Work(int index) {
  pthread_setname_np(pthread_self(), "stator-worker");
  Worker worker(index, options_);
  Batch batch;
  Lock lock(mutex_);
  while (!closed_ || !queue_.empty()) {
    const int64_t now = NowNanos();
    if (now >= worker.trim_due()) {
      lock.unlock();
      worker.TrimOne();
      lock.lock();
    } else if (now >= alarm_nanos_) {
      FinishStopped(lock);  // The timer is late, and what has timed out must not run.
      lock.lock();
    } else if (const int64_t due = queue_.Take(now, !closed_, batch); batch.model == nullptr) {
      WaitUntil(work_changed_, lock, std::min(due, worker.trim_due()));
    } else {
      // What is left may have no worker watching it: this one may have been that.
      const bool is_more = !queue_.empty();
      lock.unlock();
      if (is_more) work_changed_.notify_one();
      worker.Run(batch);
      const int64_t nanos = NowNanos() - now;
      lock.lock();
      RequestQueue::Done(batch, nanos);
      batch.model = nullptr;
    }
  }
  work_changed_.notify_all();
}

void WorkerPool::Expire() {
  pthread_setname_np(pthread_self(), "stator-timer");
  Lock lock(mutex_);
  while (!drained_) {
    if (NowNanos() < alarm_nanos_) {
      WaitUntil(alarm_changed_, lock, alarm_nanos_);
    } else {
      FinishStopped(lock);
      lock.lock();
    }
  }
}

void WorkerPool::FinishStopped(Lock& lock) {
  std::vector<DroppedCalls> dropped;
  // Never earlier than it was, so the timer need not be told.
  alarm_nanos_ = queue_.DropStopped(NowNanos(), dropped);
  lock.unlock();
  // A batch that was waiting may have lost its first request, or the queue its last.
  if (!dropped.empty()) work_changed_.notify_one();
  for (const auto& [model, calls] : dropped) {
    for (const auto& [call, status] : calls) {
      Ending::NeverRun(*model->metrics()).Finish(*call, status);
    }
  }
}

}  // namespace stator
