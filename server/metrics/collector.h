#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "prometheus/collectable.h"
#include "prometheus/metric_family.h"
#include "server/metrics/model_metrics.h"

namespace stator {

// Sums the workers' counters into Prometheus series when asked to. Thread-safe, and never makes a
// worker wait.
class MetricsCollector final : public prometheus::Collectable {
 public:
  // The `max_nodes` steps of each model that have taken the most time get series of their own.
  explicit MetricsCollector(size_t max_nodes = 0) : max_nodes_(max_nodes) {}

  // The model's series exist from now, at zero, until its metrics are destroyed. They replace
  // those of an earlier load of the same version, since a page must not name a series twice.
  void Add(const std::shared_ptr<const ModelMetrics>& metrics);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const size_t max_nodes_;
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<const ModelMetrics>> models_;
};

}  // namespace stator
