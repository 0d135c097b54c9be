#include "server/metrics/run_recorder.h"

#include "server/metrics/traceparent.h"

namespace stator {

void RunRecorder::RecordReturnedError(const EndedRun& run, const Job& job, bool counts_run) {
  const Profile& profile = run.profile;
  ReturnedErrors& errors = metrics_.returned_errors;
  errors.inferences.Add(has_batch_dimension_ ? job.request.rows() : 1);
  errors.runs.Add(counts_run ? 1 : 0);
  errors.queue_nanos.Add(profile.started() - job.call->received_nanos);
  errors.bind_nanos.Add(profile.bound() - profile.started());
  errors.compute_nanos.Add(profile.computed() - profile.bound());
  errors.output_nanos.Add(run.ended_nanos - profile.computed());
}

void RunRecorder::RecordStopped(const EndedRun& run, const Job& job, Outcome outcome) {
  const Profile& profile = run.profile;
  // A run that stopped while it was binding has left the mark of the run before it.
  const int64_t bound = profile.bound() < profile.started() ? run.ended_nanos : profile.bound();
  const Phases phases{.queue = profile.started() - job.call->received_nanos,
                      .bind = bound - profile.started(),
                      .compute = run.ended_nanos - bound,
                      .total = run.ended_nanos - job.call->received_nanos};
  KeepSlow(run, job, phases, outcome);
}

void RunRecorder::KeepSlow(const EndedRun& run, const Job& job, const Phases& phases,
                           Outcome outcome) {
  const Profile& profile = run.profile;
  metrics_.slow.Offer(phases, run.ended_nanos, [&](SlowRequest& slot) {
    slot.outcome = outcome;
    slot.worker = worker_;
    slot.batch_requests = static_cast<int64_t>(run.requests);
    slot.id = job.call->request_id.substr(0, SlowRequest::kMaxIdBytes);
    slot.traceparent = ParseTraceparent(job.call->traceparent);
    for (const ValueView& input : job.request.inputs()) slot.inputs.push_back(input.shape);
    int64_t end = 0;
    for (size_t step = 0; step < profile.steps_run(); ++step) {
      end = slot.step_starts.emplace_back(profile.step_start(step)) +
            slot.step_nanos.emplace_back(profile.step_nanos(step));
    }
    const bool was_interrupted = outcome != Outcome::kOk && phases.compute > 0 &&
                                 profile.steps_run() < metrics_.steps.size();
    if (was_interrupted) {
      slot.step_starts.push_back(end);
      slot.step_nanos.push_back(phases.compute - end);
    }
    for (size_t step = 0; step < slot.step_nanos.size(); ++step) {
      for (size_t i = 0; i < metrics_.steps[step].input_count; ++i) {
        slot.step_inputs.push_back(run.shapes.InputOf(step, i));
      }
    }
  });
}

}  // namespace stator
