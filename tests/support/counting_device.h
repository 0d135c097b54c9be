#pragma once

#include <atomic>

#include "kernels/cpu/cpu_kernels.h"
#include "runtime/device/cpu_device.h"

namespace stator::testing {

// The CPU, with a count of the memory that is held on it. Thread-safe.
class CountingDevice : public CpuDevice {
 public:
  CountingDevice() : CpuDevice(kernels::BestCpuKernels()) {}

  size_t held() const { return held_; }

  absl::StatusOr<void*> Acquire(size_t bytes) override {
    held_ += bytes;
    return CpuDevice::Acquire(bytes);
  }

  void Release(void* data, size_t bytes) override {
    held_ -= bytes;
    CpuDevice::Release(data, bytes);
  }

 private:
  std::atomic<size_t> held_ = 0;
};

}  // namespace stator::testing
