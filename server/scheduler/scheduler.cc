#include "server/scheduler/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace stator {

Scheduler::Scheduler(const SchedulerOptions& options) : options_(options), queue_(options.queue) {
  for (int worker = 0; worker < options.workers; ++worker) {
    workers_.emplace_back([this, worker] { Work(worker); });
  }
  timer_ = std::thread([this] { Expire(); });
}

Scheduler::~Scheduler() {
  Close();
  for (std::thread& worker : workers_) worker.join();
  {
    const Lock lock(mutex_);
    drained_ = true;
  }
  alarm_changed_.notify_one();
  timer_.join();
}

void Scheduler::Submit(std::shared_ptr<ServedModel> model, const RequestView& request, Call& call) {
  const Ending refusal = Ending::NeverRun(*model->metrics());
  const absl::StatusOr<ValidRequest> valid =
      ValidRequest::Validate(model->module().signature(), request, call.storage);
  if (!valid.ok()) {
    refusal.Finish(call, valid.status());
    return;
  }
  const Job job{std::move(model), *valid, &call};
  if (const absl::Status status = Admit(job); !status.ok()) refusal.Finish(call, status);
}

absl::Status Scheduler::Admit(const Job& job) {
  const int64_t now = NowNanos();
  Lock lock(mutex_);
  if (closed_) return absl::UnavailableError("the server is shutting down");
  // Under the lock, so that a Cancel() either is seen here or finds the job in the queue.
  STATOR_RETURN_IF_ERROR(job.call->stop.Check(now));
  STATOR_RETURN_IF_ERROR(queue_.Push(job));
  // Clients mostly use one timeout, so a new deadline is seldom the earliest.
  const bool is_earliest = job.call->stop.deadline_nanos < alarm_nanos_;
  if (is_earliest) alarm_nanos_ = job.call->stop.deadline_nanos;
  lock.unlock();
  work_changed_.notify_one();
  if (is_earliest) alarm_changed_.notify_one();
  return absl::OkStatus();
}

void Scheduler::Cancel(Call& call) {
  call.stop.cancelled = true;
  Lock lock(mutex_);
  FinishStopped(lock);
}

void Scheduler::Close() {
  {
    const Lock lock(mutex_);
    closed_ = true;
  }
  work_changed_.notify_all();
}

void Scheduler::Work(int worker) {
  pthread_setname_np(pthread_self(), "stator-worker");
  Outsized outsized;
  while (const std::optional<Job> job = NextJob(worker, outsized)) {
    if (const absl::Status stopped = job->call->stop.Check(NowNanos()); !stopped.ok()) {
      Ending::NeverRun(*job->model->metrics()).Finish(*job->call, stopped);
      continue;
    }
    Executor& executor = job->model->executor(worker);
    executor.Run(job->request, *job->call, options_.team);
    const auto is_this = [&](const auto& model) { return model.lock() == job->model; };
    if (executor.IsOutsized() && std::ranges::none_of(outsized, is_this)) {
      outsized.push_back(job->model);
    }
  }
}

std::optional<Job> Scheduler::NextJob(int worker, Outsized& outsized) {
  const auto is_wanted = [this] { return closed_ || !queue_.empty(); };
  Lock lock(mutex_);
  if (!outsized.empty() && !work_changed_.wait_for(lock, options_.trim_after, is_wanted)) {
    lock.unlock();
    for (const auto& entry : std::exchange(outsized, {})) {
      if (const auto model = entry.lock()) model->executor(worker).Trim();
    }
    lock.lock();
  }
  work_changed_.wait(lock, is_wanted);
  if (queue_.empty()) return std::nullopt;
  return queue_.Pop();
}

void Scheduler::Expire() {
  pthread_setname_np(pthread_self(), "stator-timer");
  Lock lock(mutex_);
  while (!drained_) {
    if (alarm_nanos_ == kNever) {
      alarm_changed_.wait(lock);
    } else if (const int64_t left = alarm_nanos_ - NowNanos(); left > 0) {
      alarm_changed_.wait_for(lock, std::chrono::nanoseconds(left));
    } else {
      FinishStopped(lock);
      lock.lock();
      alarm_nanos_ = queue_.EarliestDeadline();
    }
  }
}

void Scheduler::FinishStopped(Lock& lock) {
  const int64_t now = NowNanos();
  const std::vector<Job> stopped = queue_.TakeStopped(now);
  lock.unlock();
  for (const Job& job : stopped) {
    Ending::NeverRun(*job.model->metrics()).Finish(*job.call, job.call->stop.Check(now));
  }
}

}  // namespace stator
