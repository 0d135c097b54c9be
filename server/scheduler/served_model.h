#pragma once

#include <deque>
#include <memory>
#include <string>

#include "server/scheduler/executor.h"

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
  const std::shared_ptr<ModelMetrics>& metrics() const { return metrics_; }
  Executor& executor(int worker) { return executors_[worker]; }

 private:
  std::shared_ptr<const Module> module_;
  std::shared_ptr<ModelMetrics> metrics_;
  std::deque<Executor> executors_;  // A runtime cannot move.
};

}  // namespace stator
