#pragma once

#include "kernels/cuda/backend/errors.h"

namespace stator::kernels::gpu {

// cuBLAS on one stream. It starts at its first use, which is never within a recording: a shape has
// run once before it is recorded. Not thread-safe.
class Blas {
 public:
  Blas(cudaStream_t stream, Precision precision) : stream_(stream), precision_(precision) {}

  Error Multiply(const MatrixProduct& product);

 private:
  Error Start();

  cudaStream_t stream_;
  Precision precision_;
  Owned<void*, cudaFree> workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace stator::kernels::gpu
