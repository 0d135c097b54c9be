#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "kernels/cuda/backend/device_code.h"

namespace stator::kernels::gpu {

cudaError_t SortWithCub(SortByKey& sort, cudaStream_t stream) {
  constexpr int kKeyBits = 64;
  return cub::DeviceRadixSort::SortPairs(sort.scratch.data, sort.scratch.bytes,
                                         reinterpret_cast<const uint64_t*>(sort.keys),
                                         reinterpret_cast<uint64_t*>(sort.sorted_keys), sort.values,
                                         sort.sorted_values, sort.count, 0, kKeyBits, stream);
}

cudaError_t AccumulateWithCub(RunningSum& sum, cudaStream_t stream) {
  return cub::DeviceScan::InclusiveSum(sum.scratch.data, sum.scratch.bytes, sum.values, sum.values,
                                       sum.count, stream);
}

}  // namespace stator::kernels::gpu
