// The launcher: all the device code of ours that the host cannot run.
#include <cuda_runtime.h>

#include "kernels/cuda/backend/device_code.h"

namespace stator::kernels::gpu {
namespace {

// A block as a team (launch.h).
struct Block : Teammate {
  template <class T, class Term, class Combine>
  __device__ T Reduce(int64_t count, T start, Term term, Combine combine) const {
    __shared__ Bits warp_totals[kBlockThreads / kWarpThreads];
    T total = Teammate::Reduce(count, start, term, combine);
    for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
      total = combine(total, FromBits<T>(__shfl_xor_sync(~0U, ToBits(total), distance)));
    }
    if (threads == kWarpThreads) return total;
    __syncthreads();  // A slower warp may still be reading the totals of the last reduction.
    if (thread % kWarpThreads == 0) warp_totals[thread / kWarpThreads] = ToBits(total);
    __syncthreads();
    total = start;
    for (int warp = 0; warp < threads / kWarpThreads; ++warp) {
      total = combine(total, FromBits<T>(warp_totals[warp]));
    }
    return total;
  }
};

// As a grid constant, the kernel is read where it is, and not copied to each thread's stack.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads)
    Run(const __grid_constant__ Kernel kernel, const Geometry geometry) {
  const auto block = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  if constexpr (LineKernel<Kernel>) {
    if (geometry.teams) return RunTeam(kernel, geometry, block, Block{{thread, geometry.threads}});
  }
  RunThread(kernel, geometry, block, thread);
}

}  // namespace

cudaError_t LaunchKernel(const AnyKernel& any, cudaStream_t stream) {
  const auto launch = [stream]<class Kernel>(const Kernel& kernel) {
    Geometry geometry = GeometryOf(kernel);
    if (geometry.items == 0) return cudaSuccess;
    void* arguments[] = {const_cast<Kernel*>(&kernel), &geometry};
    return cudaLaunchKernel(Run<Kernel>, dim3(geometry.blocks), dim3(geometry.threads), arguments,
                            0, stream);
  };
  return std::visit(launch, any);
}

}  // namespace stator::kernels::gpu
