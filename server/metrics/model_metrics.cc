#include "server/metrics/model_metrics.h"

#include <utility>

#include "runtime/exec/module.h"

namespace stator {

ModelMetrics::ModelMetrics(std::string model_name, std::string model_version, const Module& module,
                           int worker_count)
    : model(std::move(model_name)),
      version(std::move(model_version)),
      weight_bytes(module.weight_bytes()),
      workers(worker_count) {
  for (size_t i = 0; i < module.step_count(); ++i) step_ops.push_back(module.step(i).label);
  for (WorkerCounters& worker : workers) worker.steps = std::vector<StepCounters>(step_ops.size());
}

int64_t ModelMetrics::Requests(Outcome outcome) const {
  int64_t sum = never_run.count(outcome);
  for (const WorkerCounters& worker : workers) sum += worker.outcomes.count(outcome);
  return sum;
}

int64_t ModelMetrics::ArenaBytes() const {
  int64_t sum = 0;
  for (const WorkerCounters& worker : workers) sum += worker.arena_bytes.value();
  return sum;
}

}  // namespace stator
