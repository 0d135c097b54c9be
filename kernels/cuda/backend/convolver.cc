#include "kernels/cuda/backend/convolver.h"

#include <span>

namespace stator::kernels::gpu {
namespace {

// cuDNN's default would allow TF32.
cudnnMathType_t MathTypeOf(Precision precision) {
  if (precision == Precision::kTf32) return CUDNN_TENSOR_OP_MATH;
  return precision == Precision::kFp16 ? CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION : CUDNN_FMA_MATH;
}

bool FitsCudnn(const ConvolutionShape& shape) {
  const auto& [batch, channels, filters, groups, y, x] = shape;
  return FitInts(batch * channels * y.input * x.input, batch * filters * y.output * x.output,
                 filters * (channels / groups) * y.kernel * x.kernel, y.stride, x.stride,
                 y.dilation, x.dilation, y.padding, x.padding);
}

template <class Handle, class Deleter>
cudnnStatus_t Create(cudnnStatus_t (*create)(Handle**), std::unique_ptr<Handle, Deleter>& owner) {
  Handle* handle = nullptr;
  const cudnnStatus_t status = create(&handle);
  if (status == CUDNN_STATUS_SUCCESS) owner.reset(handle);
  return status;
}

}  // namespace

Error Convolver::Start() {
  Owned<cudnnHandle_t, cudnnDestroy> handle;
  if (const Error error = ErrorOf("cudnnCreate", Create(cudnnCreate, handle))) return error;
  STATOR_CUDA_TRY(cudnnSetStream, handle.get(), stream_);
  handle_ = std::move(handle);
  return {};
}

Error Convolver::Describe(const ConvolutionShape& shape, Choice& choice) const {
  const auto& [batch, channels, filters, groups, y, x] = shape;
  const auto as_int = [](int64_t size) { return static_cast<int>(size); };
  STATOR_CUDA_TRY(Create, cudnnCreateTensorDescriptor, choice.input);
  STATOR_CUDA_TRY(Create, cudnnCreateTensorDescriptor, choice.output);
  STATOR_CUDA_TRY(Create, cudnnCreateFilterDescriptor, choice.weights);
  STATOR_CUDA_TRY(Create, cudnnCreateConvolutionDescriptor, choice.convolution);
  // Sizes are given channels first, whatever the layout.
  STATOR_CUDA_TRY(cudnnSetTensor4dDescriptor, choice.input.get(), CUDNN_TENSOR_NHWC,
                  CUDNN_DATA_FLOAT, as_int(batch), as_int(channels), as_int(y.input),
                  as_int(x.input));
  STATOR_CUDA_TRY(cudnnSetTensor4dDescriptor, choice.output.get(), CUDNN_TENSOR_NHWC,
                  CUDNN_DATA_FLOAT, as_int(batch), as_int(filters), as_int(y.output),
                  as_int(x.output));
  STATOR_CUDA_TRY(cudnnSetFilter4dDescriptor, choice.weights.get(), CUDNN_DATA_FLOAT,
                  CUDNN_TENSOR_NHWC, as_int(filters), as_int(channels / groups), as_int(y.kernel),
                  as_int(x.kernel));
  STATOR_CUDA_TRY(cudnnSetConvolution2dDescriptor, choice.convolution.get(), as_int(y.padding),
                  as_int(x.padding), as_int(y.stride), as_int(x.stride), as_int(y.dilation),
                  as_int(x.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  STATOR_CUDA_TRY(cudnnSetConvolutionGroupCount, choice.convolution.get(), as_int(groups));
  STATOR_CUDA_TRY(cudnnSetConvolutionMathType, choice.convolution.get(), MathTypeOf(precision_));
  return {};
}

// By cuDNN's heuristics, which run nothing: trying algorithms out would stall a request.
Error Convolver::ChooseAlgorithm(Choice& choice) const {
  // The FFT algorithms can ask for gigabytes, which would count against the request's limit.
  constexpr size_t kMaxScratchBytes = size_t{256} << 20;
  // Each may be listed with and without tensor cores.
  std::array<cudnnConvolutionFwdAlgoPerf_t, size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> ranked;
  int count = 0;
  const cudnnStatus_t status = cudnnGetConvolutionForwardAlgorithm_v7(
      handle_.get(), choice.input.get(), choice.weights.get(), choice.convolution.get(),
      choice.output.get(), static_cast<int>(ranked.size()), &count, ranked.data());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
  if (const Error error = ErrorOf("cudnnGetConvolutionForwardAlgorithm_v7", status)) return error;
  for (const cudnnConvolutionFwdAlgoPerf_t& candidate : std::span(ranked).first(count)) {
    if (candidate.status != CUDNN_STATUS_SUCCESS) continue;
    const bool is_exact = precision_ == Precision::kFp32;
    const bool converts = candidate.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    if (converts && precision_ != Precision::kFp16) continue;
    STATOR_CUDA_TRY(cudnnSetConvolutionMathType, choice.convolution.get(),
                    is_exact ? CUDNN_FMA_MATH : candidate.mathType);
    choice.algorithm = candidate.algo;
    choice.is_possible =
        cudnnGetConvolutionForwardWorkspaceSize(
            handle_.get(), choice.input.get(), choice.weights.get(), choice.convolution.get(),
            choice.output.get(), choice.algorithm, &choice.scratch_bytes) == CUDNN_STATUS_SUCCESS &&
        choice.scratch_bytes <= kMaxScratchBytes;
    if (choice.is_possible) break;
  }
  return {};
}

Error Convolver::Find(const ConvolutionShape& shape, const Choice*& choice) {
  // Enough for a deep network at dozens of batch sizes. Choosing again gives the same answer.
  constexpr size_t kMaxChoices = 4096;
  auto known = choices_.find(shape);
  if (known == choices_.end()) {
    Choice made;
    if (const Error error = handle_ ? Error() : Start()) return error;
    if (const Error error = Describe(shape, made)) return error;
    if (const Error error = ChooseAlgorithm(made)) return error;
    if (choices_.size() == kMaxChoices) choices_.clear();
    known = choices_.emplace(shape, std::move(made)).first;
  }
  choice = &known->second;
  return {};
}

bool Convolver::Plan(const ConvolutionShape& shape, size_t& scratch_bytes) {
  if (!FitsCudnn(shape)) return false;
  const Choice* choice = nullptr;
  scratch_bytes = 0;
  // A failure is no reason to take a slower way unannounced. Convolve() meets it too, and reports.
  if (Find(shape, choice)) return true;
  scratch_bytes = choice->scratch_bytes;
  return choice->is_possible;
}

Error Convolver::Convolve(const Convolution& convolution) {
  const Choice* choice = nullptr;
  if (const Error error = Find(convolution.shape, choice)) return error;
  const float one = 1;
  const float zero = 0;
  STATOR_CUDA_TRY(cudnnConvolutionForward, handle_.get(), &one, choice->input.get(),
                  convolution.input, choice->weights.get(), convolution.weights,
                  choice->convolution.get(), choice->algorithm, convolution.scratch.data,
                  convolution.scratch.bytes, &zero, choice->output.get(), convolution.output);
  return {};
}

}  // namespace stator::kernels::gpu
