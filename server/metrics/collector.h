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
  // The model's series exist from now, at zero, until its metrics are destroyed.
  void Add(std::weak_ptr<const ModelMetrics> metrics);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<const ModelMetrics>> models_;
};

}  // namespace stator
