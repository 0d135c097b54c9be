#pragma once

#include <deque>
#include <memory>
#include <string>

#include "server/scheduler/executor.h"
#include "server/scheduler/model_interface.h"

namespace stator {

struct ServingOptions {
  int workers = 1;  // As many as the scheduler has.
  size_t max_request_memory = RuntimeOptions().memory_limit;
};

// One version of a model as the server holds it: the shared module, an executor for each worker,
// and its metrics. Requests keep it alive. Thread-safe, except that an executor belongs to its
// worker once the first request has been submitted.
class ServedModel {
 public:
  ServedModel(std::string name, std::string version, std::shared_ptr<const Module> module,
              const ServingOptions& options);

  // Runs every executor once on made-up inputs; call it before any request. An error means only
  // that the model accepted none of them, and it can be served all the same.
  absl::Status Warm();

  const std::string& name() const { return metrics_->model; }
  const std::string& version() const { return metrics_->version; }
  const Module& module() const { return *module_; }
  // What clients see, which may differ from the module's.
  const Signature& signature() const { return interface_.signature; }
  bool has_batch_dimension() const { return interface_.has_batch_dimension; }
  // The names of the classes of an output of signature(). There may be fewer than classes, or none.
  std::span<const std::string> labels(int output) const {
    return interface_.outputs[output].labels;
  }
  const std::shared_ptr<ModelMetrics>& metrics() const { return metrics_; }
  Executor& executor(int worker) { return executors_[worker]; }

 private:
  std::shared_ptr<const Module> module_;
  ModelInterface interface_;
  std::shared_ptr<ModelMetrics> metrics_;
  std::deque<Executor> executors_;  // A runtime cannot move.
};

}  // namespace stator
