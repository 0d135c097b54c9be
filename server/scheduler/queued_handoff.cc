#include "server/scheduler/queued_handoff.h"

#include <mutex>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "server/scheduler/dispatcher.h"

namespace stator {

QueuedHandoff::~QueuedHandoff() { dispatcher_.DoneElsewhere(batch_, NowNanos() - started_nanos_); }

void QueuedHandoff::Finish(std::span<const Answer> answers, const Profile& profile,
                           const StepShapes& shapes) {
  struct Ending {
    absl::Status status;
    std::optional<RunReport> report;
  };
  ServedModel& model = *batch_.model;
  const std::span<const Job> jobs = batch_.jobs;
  absl::InlinedVector<Ending, 1> endings(jobs.size());
  Presenter presenter(model.setup().interface, model.checks_finite_, model.cache());
  int64_t rows = 0;
  int64_t successes = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    absl::Status& status = endings[i].status;
    status = answers[i].ok() ? presenter.Deliver(*answers[i], jobs[i], profile.computed())
                             : answers[i].status();
    if (presenter.IsNan(status)) status = presenter.ExplainNan(Cat(status.message()), jobs[i]);
    rows += status.ok() ? jobs[i].request.rows() : 0;
    successes += status.ok() ? 1 : 0;
  }
  const EndedRun run{profile, shapes, NowNanos(), jobs.size()};
  {
    const std::lock_guard lock(model.recorder_mutex_);
    RunRecorder& recorder = model.recorder_;
    for (size_t step = 0; step < profile.steps_run(); ++step) {
      if (profile.step_nanos(step) == 0) continue;  // The request had no need of it.
      recorder.counters().steps[step].nanos.Add(profile.step_nanos(step));
      recorder.counters().steps[step].calls.Add(1);
    }
    std::optional<RunReport> report;
    if (successes > 0) report.emplace(recorder.RecordRun(run, rows, successes));
    bool is_run_counted = successes > 0;
    for (size_t i = 0; i < jobs.size(); ++i) {
      const absl::Status& status = endings[i].status;
      if (status.ok()) {
        recorder.RecordSuccess(run, jobs[i], endings[i].report.emplace(*report));
      } else if (IsReturned(status)) {
        recorder.RecordReturnedError(run, jobs[i], !std::exchange(is_run_counted, true));
      } else if (absl::IsDeadlineExceeded(status) || absl::IsCancelled(status)) {
        recorder.RecordStopped(run, jobs[i], OutcomeOf(*jobs[i].call, status.code()));
      }
    }
  }
  // With no lock, as a reply may be the next step's request to this very model.
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto& [status, report] = endings[i];
    Finisher finisher = model.no_worker();
    if (IsReturned(status)) finisher.counts = &model.metrics()->returned_errors.outcomes;
    finisher.Finish(*jobs[i].call, status, report ? &*report : nullptr);
  }
}

}  // namespace stator
