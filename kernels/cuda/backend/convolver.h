#pragma once

#include <map>

#include "kernels/cuda/backend/errors.h"

namespace stator::kernels::gpu {

// cuDNN on one stream, with a bounded cache of its choices. It starts at its first use. Not
// thread-safe.
class Convolver {
 public:
  Convolver(cudaStream_t stream, Precision precision) : stream_(stream), precision_(precision) {}

  // As the calls of Stream.
  bool Plan(const ConvolutionShape& shape, size_t& scratch_bytes);
  Error Convolve(const Convolution& convolution);

 private:
  using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  struct Choice {
    TensorDescriptor input;
    TensorDescriptor output;
    Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> weights;
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution;
    cudnnConvolutionFwdAlgo_t algorithm = {};
    size_t scratch_bytes = 0;
    bool is_possible = false;
  };

  Error Start();
  // The choice is valid until the next call.
  Error Find(const ConvolutionShape& shape, const Choice*& choice);
  Error Describe(const ConvolutionShape& shape, Choice& choice) const;
  Error ChooseAlgorithm(Choice& choice) const;

  cudaStream_t stream_;
  Precision precision_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<ConvolutionShape, Choice> choices_;
};

}  // namespace stator::kernels::gpu
