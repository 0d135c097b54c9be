#include "server/metrics/model_metrics.h"

#include <algorithm>
#include <utility>

namespace stator {

ModelMetrics::ModelMetrics(std::string model_name, std::string model_version,
                           const ModelFacts& facts, int worker_count,
                           const SlowOptions& slow_options)
    : model(std::move(model_name)),
      version(std::move(model_version)),
      weight_bytes(facts.weight_bytes),
      counts_tokens(facts.counts_tokens),
      steps(facts.steps),
      workers(worker_count),
      slow(facts, slow_options) {
  for (WorkerCounters& worker : workers) worker.steps = std::vector<StepCounters>(steps.size());
}

int64_t ModelMetrics::RequestsButReturnedErrors(Outcome outcome) const {
  int64_t sum = no_worker.count(outcome);
  for (const WorkerCounters& worker : workers) sum += worker.outcomes.count(outcome);
  return sum;
}

int64_t ModelMetrics::ArenaBytes() const {
  int64_t sum = 0;
  for (const WorkerCounters& worker : workers) sum += worker.arena_bytes.value();
  return sum;
}

int64_t ModelMetrics::LongestRunNanos() const {
  const int64_t now = NowNanos();
  int64_t longest = 0;
  for (const WorkerCounters& worker : workers) {
    const int64_t since = worker.running_since.value();
    if (since != 0) longest = std::max(longest, now - since);
  }
  return longest;
}

StepTotals ModelMetrics::TotalsOf(size_t step) const {
  StepTotals sum;
  for (const WorkerCounters& worker : workers) {
    sum.nanos += worker.steps[step].nanos.value();
    sum.calls += worker.steps[step].calls.value();
  }
  return sum;
}

std::map<std::string_view, StepTotals> ModelMetrics::OpTotals() const {
  std::map<std::string_view, StepTotals> by_op;
  for (size_t step = 0; step < steps.size(); ++step) {
    const StepTotals totals = TotalsOf(step);
    StepTotals& sum = by_op[steps[step].op];
    sum.nanos += totals.nanos;
    sum.calls += totals.calls;
  }
  return by_op;
}

}  // namespace stator
