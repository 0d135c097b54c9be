// Finding the CUDA back end, which the server does not link.
#pragma once

#include <memory>
#include <vector>

#include "runtime/device/gpu_device.h"

namespace stator {

namespace kernels::gpu {
class Driver;
}

using GpuDevices = std::vector<std::unique_ptr<GpuDevice>>;

// Loads libstator_cuda.so for the life of the process: the file that STATOR_CUDA_LIBRARY names, or
// else the one beside the program or in ../lib/stator. The error says what is missing.
absl::StatusOr<kernels::gpu::Driver*> LoadCudaDriver();

// Those that can be used, by ascending ordinal; at least one. None holds memory until it is used.
absl::StatusOr<GpuDevices> OpenGpus(kernels::gpu::Driver& driver, const GpuOptions& options);

}  // namespace stator
