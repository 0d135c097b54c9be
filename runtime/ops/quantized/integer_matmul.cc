// Exact products of INT8 and UINT8, with NumPy's rules for vectors and batches.
#include "runtime/op/packed_weights.h"
#include "runtime/ops/linear/product_shape.h"
#include "runtime/ops/quantized/factories.h"
#include "runtime/ops/quantized/operands.h"
#include "runtime/ops/quantized/product_tasks.h"

namespace stator::ops {
namespace {

class IntegerMatMul final : public KernelOp<IntegerMatMul> {
 public:
  struct Params : ProductSizes {
    ProductTasks tasks;
    bool zero_varies;
    bool scale_varies;
    int64_t b_matrices;
    size_t packed_offset;
    size_t rows_offset;
    Epilogue::Binding epilogue;
  };

  explicit IntegerMatMul(OpSpec& spec)
      : epilogue_(spec),
        input_count_(spec.input_count()),
        a_is_signed_(spec.dtype(0) == DType::kI8),
        b_is_signed_(spec.dtype(kWeightsInput) == DType::kI8) {
    spec.ExpectDType(0, a_is_signed_ ? DType::kI8 : DType::kU8);
    spec.ExpectDType(kWeightsInput, b_is_signed_ ? DType::kI8 : DType::kU8);
    spec.ExpectType(kLeftZeroInput, spec.type(0));
    spec.ExpectDType(kWeightsZeroInput, DType::kI32);
    spec.ExpectDType(kSumScaleInput, DType::kF32);
    spec.SetOutputType({spec.has_input(kSumScaleInput) ? DType::kF32 : DType::kI32});
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    Shape product;
    STATOR_RETURN_IF_ERROR(kShape.Infer(context, product));
    for (const int input : {kLeftZeroInput, kWeightsZeroInput, kSumScaleInput}) {
      if (!context.has_input(input)) continue;
      const Dim count = context.shape(input).Count();
      const Dim many = input == kLeftZeroInput ? 1 : kShape.Columns(context.shape(kWeightsInput));
      if (count.Contradicts(1) && count.Contradicts(many)) {
        return Invalid("a zero point or scale of shape ", context.shape(input),
                       " does not suit a result of shape ", product);
      }
    }
    return epilogue_.InferShapes(product, context);
  }

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    if (input == kBiasInput || input > kResidualInput) return std::nullopt;
    return ProductShape::BatchAxis(context, input, axis);
  }

  absl::Status Prepare(PrepareContext& context) override {
    const Tensor* b = context.constant(kWeightsInput);
    if (b == nullptr || b->shape().rank() != 2 || b->shape().elements() == 0) {
      return absl::OkStatus();
    }
    const int64_t k = b->shape()[0];
    const int64_t n = b->shape()[1];
    const auto fill = [&](std::byte* packed) {
      kernels_.pack({b->as<uint8_t>().data(), b_is_signed_, n}, k, n, packed);
    };
    STATOR_ASSIGN_OR_RETURN(packed_b_,
                            PackWeights(context, kWeightsInput, "matrix", WeightFormat::kBytes,
                                        kernels_.packed_size(k, n), fill));
    return absl::OkStatus();
  }

  std::string Detail() const override { return epilogue_.detail(); }

  void Configure(BindContext& context, Params& params) const {
    kShape.Measure(context, params);
    Shape product;
    kShape.Infer(context, product).IgnoreError();
    epilogue_.Configure(product, true, context, params.epilogue);
    params.tasks = {context, params.batches, params.m, params.n, params.k};
    const auto varies = [&](int input) {
      return context.has_input(input) && context.shape(input).elements() > 1;
    };
    params.zero_varies = varies(kWeightsZeroInput);
    params.scale_varies = varies(kSumScaleInput);
    params.rows_offset = context.ReserveScratch(static_cast<double>(LaneBytes(params)) *
                                                static_cast<double>(params.tasks.lanes()));
    if (!packed_b_.empty()) return;
    const Shape& b = context.shape(kWeightsInput);
    params.b_matrices = b.Product(0, std::max(b.rank() - 2, 0)).bits();
    params.packed_offset =
        context.ReserveScratch(static_cast<double>(params.b_matrices) *
                               static_cast<double>(kernels_.packed_size(params.k, params.n)));
  }

  void Run(const Params& params, Frame& frame) const {
    const int64_t packed_size = kernels_.packed_size(params.k, params.n);
    const kernels::IntegerProduct whole = {
        .a = frame.input<uint8_t>(0),
        .a_is_signed = a_is_signed_,
        .a_zero = LeftZero(frame),
        .b = packed_b_.empty() ? PackInScratch(params, frame) : packed_b_,
        .b_is_signed = b_is_signed_,
        .b_zero = {Optional<int32_t>(frame, kWeightsZeroInput), params.zero_varies},
        .scale = {Optional<float>(frame, kSumScaleInput), params.scale_varies},
        .n = params.n,
        .k = params.k};
    const Epilogue::Target target = epilogue_.Begin(params.epilogue, frame);
    params.tasks.ForEach(frame, [&](const ProductTasks::Patch& patch, int lane) {
      kernels::IntegerProduct part = whole;
      if (params.batches > 1) {
        part.a += params.a_batches.Offset(patch.batch) * params.m * params.k;
        part.b += params.b_batches.Offset(patch.batch) * packed_size;
      }
      part.a += patch.row * params.k;
      part.m = patch.rows;
      part.result = params.tasks.ResultOf(target, patch);
      kernels_.multiply(part, patch.first, patch.end,
                        frame.scratch(params.rows_offset) + lane * LaneBytes(params));
    });
    epilogue_.End(params.epilogue, frame);
  }

 private:
  static constexpr ProductShape kShape = {};

  template <class T>
  const T* Optional(const Frame& frame, int input) const {
    return input < input_count_ ? frame.input<T>(input) : nullptr;
  }

  int32_t LeftZero(const Frame& frame) const {
    const auto* zero = Optional<uint8_t>(frame, kLeftZeroInput);
    if (zero == nullptr) return 0;
    return a_is_signed_ ? int32_t{static_cast<int8_t>(*zero)} : int32_t{*zero};
  }

  int64_t LaneBytes(const Params& params) const {
    return params.tasks.most_rows() * kernels_.scratch_for_row(params.k);
  }

  PackedWeights PackInScratch(const Params& params, const Frame& frame) const {
    std::byte* packed = frame.scratch(params.packed_offset);
    frame.ParallelFor(params.tasks.lanes(), params.b_matrices, [&](int64_t i, int /*lane*/) {
      const uint8_t* b = frame.input<uint8_t>(kWeightsInput) + i * params.k * params.n;
      kernels_.pack(
          {.data = b, .is_signed = b_is_signed_, .row_stride = params.n, .is_used_once = true},
          params.k, params.n, packed + i * kernels_.packed_size(params.k, params.n));
    });
    return {packed, WeightFormat::kBytes};
  }

  kernels::IntegerKernels kernels_ = kernels::BestQuantizedKernels().integers;
  Epilogue epilogue_;
  int input_count_;
  bool a_is_signed_;
  bool b_is_signed_;
  PackedWeights packed_b_;
};

}  // namespace

std::unique_ptr<Op> MakeIntegerMatMul(OpSpec& spec) { return Make<IntegerMatMul>(spec); }

}  // namespace stator::ops
