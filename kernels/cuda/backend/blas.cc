#include "kernels/cuda/backend/blas.h"

namespace stator::kernels::gpu {
namespace {

cublasComputeType_t ComputeTypeOf(Precision precision) {
  if (precision == Precision::kTf32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return precision == Precision::kFp16 ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F;
}

cublasOperation_t OperationOf(const MatrixProduct::Operand& operand) {
  return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

Error Blas::Start() {
  // What NVIDIA advises for Hopper. Without one of our own, a recording would allocate as it runs.
  constexpr size_t kWorkspaceBytes = size_t{32} << 20;
  void* workspace = nullptr;
  STATOR_CUDA_TRY(cudaMalloc, &workspace, kWorkspaceBytes);
  workspace_.reset(workspace);
  cublasHandle_t handle = nullptr;
  STATOR_CUDA_TRY(cublasCreate, &handle);
  Owned<cublasHandle_t, cublasDestroy> owned(handle);
  STATOR_CUDA_TRY(cublasSetStream, handle, stream_);  // First, as it resets the workspace.
  STATOR_CUDA_TRY(cublasSetWorkspace, handle, workspace, kWorkspaceBytes);
  handle_ = std::move(owned);
  return {};
}

Error Blas::Multiply(const MatrixProduct& product) {
  const auto& [m, n, k, batches, a, b, c, c_leading, c_batch_stride] = product;
  if (!FitInts(m, n, k, batches, a.leading, b.leading, c_leading)) {
    return {Error::Kind::kFailed, "cuBLAS", "a side of a matrix is 2^31 or longer"};
  }
  if (const Error error = handle_ ? Error() : Start()) return error;
  const float one = 1;
  const float zero = 0;
  const auto as_int = [](int64_t size) { return static_cast<int>(size); };
  if (batches == 1) {
    STATOR_CUDA_TRY(cublasGemmEx, handle_.get(), OperationOf(a), OperationOf(b), as_int(m),
                    as_int(n), as_int(k), &one, a.data, CUDA_R_32F, as_int(a.leading), b.data,
                    CUDA_R_32F, as_int(b.leading), &zero, c, CUDA_R_32F, as_int(c_leading),
                    ComputeTypeOf(precision_), CUBLAS_GEMM_DEFAULT);
    return {};
  }
  STATOR_CUDA_TRY(cublasGemmStridedBatchedEx, handle_.get(), OperationOf(a), OperationOf(b),
                  as_int(m), as_int(n), as_int(k), &one, a.data, CUDA_R_32F, as_int(a.leading),
                  a.batch_stride, b.data, CUDA_R_32F, as_int(b.leading), b.batch_stride, &zero, c,
                  CUDA_R_32F, as_int(c_leading), c_batch_stride, as_int(batches),
                  ComputeTypeOf(precision_), CUBLAS_GEMM_DEFAULT);
  return {};
}

}  // namespace stator::kernels::gpu
