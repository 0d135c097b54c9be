#pragma once

#include <vector>

#include "prometheus/collectable.h"
#include "prometheus/metric_family.h"
#include "runtime/device/cuda_library.h"

namespace stator {

// The series of each GPU that has been used. Asking an idle one would make it hold memory.
// Thread-safe.
class DeviceCollector final : public prometheus::Collectable {
 public:
  // `gpus` must outlive the collector.
  explicit DeviceCollector(const GpuDevices& gpus) : gpus_(gpus) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const GpuDevices& gpus_;
};

}  // namespace stator
