// All that the scheduler, the repository and the API know of a model.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/exec/static_runtime.h"
#include "server/model/inference_call.h"
#include "server/model/model_facts.h"
#include "server/model/sample_inputs.h"

namespace stator {

// What one worker needs to run a model on its own thread. Not thread-safe. Both kinds of run go by
// the thread's mode (mode.h), and fill its profile.
class Instance : public StepShapes {
 public:
  virtual ~Instance() = default;

  // Runs one job, or several that CanMerge(). Calls `deliver` once for each, in order, with the
  // model's outputs for that job alone. A failure may come after some of those calls.
  virtual absl::Status Run(std::span<const Job> jobs, OutputSink deliver) = 0;
  // A run that is no request's.
  virtual absl::Status Rehearse(std::span<const ValueView> inputs, OutputSink sink) = 0;

  // Inputs for `signature`, a client's view of the model, that `run` accepts.
  virtual absl::StatusOr<std::vector<Tensor>> MakeUpInputs(const Signature& signature,
                                                           TrialRun run) = 0;
  // Says where the NaN in the outputs for `inputs` began. May run them again.
  virtual std::string TraceNan(std::span<const ValueView> inputs) = 0;

  // Its working memory, and giving that back.
  virtual size_t held_bytes() const = 0;
  virtual void Trim() = 0;
};

// A batch that has left its queue to run somewhere else. Destroying it, after Finish(), makes room
// for the next, which Start() may be given at once on the same thread. One thread at a time uses
// it.
class Handoff {
 public:
  // The model's outputs for one job. Those that the job does not want may be unset.
  using Answer = absl::StatusOr<std::span<const ValueView>>;

  virtual ~Handoff() = default;

  virtual std::span<const Job> jobs() const = 0;
  // Ends each job with its answer, after which the jobs and their data are gone. Called once, with
  // no lock held.
  virtual void Finish(std::span<const Answer> answers, const Profile& profile,
                      const StepShapes& shapes) = 0;
};

// Marks an Answer as an error that the model's code chose to return, as opposed to a failure to run
// it. The mark does not pass to whoever called the model.
absl::Status MarkReturned(absl::Status error);
bool IsReturned(const absl::Status& status);

// Whether both have rows, as many in each of their inputs, and agree in every other dimension.
bool CanStack(const ValidRequest& a, const ValidRequest& b);

// One version of a model, of any kind. Thread-safe.
class Servable {
 public:
  virtual ~Servable() = default;

  const ModelFacts& facts() const { return facts_; }

  // Whether two requests can share a run, if any can (ModelFacts::CheckMerges()).
  virtual bool CanMerge(const ValidRequest& a, const ValidRequest& b) const {
    return CanStack(a, b);
  }

  // A kind of model has one of these two, the second if facts() has `max_handoffs`. An instance
  // must not outlive its servable. Start() never waits.
  virtual std::unique_ptr<Instance> NewInstance(const RuntimeOptions& options) const;
  virtual void Start(std::unique_ptr<Handoff> batch) const;

  // For a server that is about to exit without destroying it: ends what it runs outside the
  // process.
  virtual void Stop() const {}

 protected:
  explicit Servable(ModelFacts facts) : facts_(std::move(facts)) {}

 private:
  const ModelFacts facts_;
};

}  // namespace stator
