// Turns the statuses of NVIDIA's libraries into the driver interface's.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <limits>

#include "kernels/cuda/driver.h"

// Returns the error, named after the function, if the call fails.
#define STATOR_CUDA_TRY(function, ...)                                     \
  do {                                                                     \
    if (const Error failure = ErrorOf(#function, function(__VA_ARGS__))) { \
      return failure;                                                      \
    }                                                                      \
  } while (false)

namespace stator::kernels::gpu {

inline Error ErrorOf(const char* call, cudaError_t status) {
  if (status == cudaSuccess) return {};
  cudaGetLastError();  // Or else the next launch on this thread would report it again.
  Error::Kind kind = Error::Kind::kFailed;
  switch (status) {
    case cudaErrorMemoryAllocation:
      kind = Error::Kind::kOutOfMemory;
      break;
    // These are sticky: every later call in the process fails with them.
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorNvlinkUncorrectable:
      kind = Error::Kind::kLost;
      break;
    default:
      break;
  }
  return {kind, call, cudaGetErrorString(status)};
}

inline Error ErrorOf(const char* call, cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return {status == CUBLAS_STATUS_ALLOC_FAILED ? Error::Kind::kOutOfMemory : Error::Kind::kFailed,
          call, cublasGetStatusString(status)};
}

inline Error ErrorOf(const char* call, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  const bool is_short = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                        status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  return {is_short ? Error::Kind::kOutOfMemory : Error::Kind::kFailed, call,
          cudnnGetErrorString(status)};
}

// cuBLAS and cuDNN take sizes as int.
template <class... Sizes>
bool FitInts(Sizes... sizes) {
  return ((sizes <= std::numeric_limits<int>::max()) && ...);
}

// Owns a handle, which `kDestroy` releases.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace stator::kernels::gpu
