// FP32 matrix products, with NumPy's rules for vectors and batches.
#include <cmath>

#include "runtime/op/packed_weights.h"
#include "runtime/ops/gpu/buckets.h"
#include "runtime/ops/gpu/gpu_product.h"
#include "runtime/ops/linear/epilogue.h"
#include "runtime/ops/linear/factories.h"
#include "runtime/ops/linear/product_shape.h"

namespace stator::ops {
namespace {

using kernels::CeilDiv;

class MatMul final : public KernelOp<MatMul> {
 public:
  struct Params : ProductSizes {
    int lanes;
    bool packs_b;
    bool is_long;  // Whether one product is too much for one task.
    size_t packed_offset;
    int64_t packed_floats;  // For each lane.
    Epilogue::Binding epilogue;
    GpuProduct on_gpu;
  };

  explicit MatMul(OpSpec& spec)
      : matrix_(spec.kernels().matrix),
        epilogue_(spec),
        shape_{spec.Flag("transpose_b"), spec.Flag("matrices_only")},
        has_fixed_sizes_(spec.input(0)->shape.IsValid() &&
                         spec.input(kWeightsInput)->shape.IsValid()) {
    traits_.lacks_host_kernel = epilogue_.type() != DType::kF32;
    for (const int input : {0, kWeightsInput}) spec.ExpectDType(input, epilogue_.type());
  }

  [[gnu::flatten]] absl::Status InferShapes(ShapeContext& context) const override {
    STATOR_RETURN_IF_ERROR(shape_.Infer(context, context.output()));
    return epilogue_.InferShapes(context.output(), context);
  }

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    return input == kBiasInput ? std::nullopt : ProductShape::BatchAxis(context, input, axis);
  }

  absl::Status Prepare(PrepareContext& context) override {
    const Tensor* b = context.constant(kWeightsInput);
    if (b == nullptr || b->shape().rank() != 2 || b->shape().elements() == 0)
      return absl::OkStatus();
    const int64_t k = shape_.Depth(b->shape()).bits();
    const int64_t n = shape_.Columns(b->shape()).bits();
    const auto fill = [&](float* packed) {
      matrix_.pack(ViewOfB(b->as<float>().data(), k, n), k, n, packed);
    };
    STATOR_ASSIGN_OR_RETURN(
        packed_b_,
        PackFloats(context, kWeightsInput, shape_.transpose_b ? "matrix, transposed" : "matrix",
                   n > 1 ? SmallestExactFormat(*b) : WeightFormat::kF32,
                   k * matrix_.PackedColumns(n), fill));
    return absl::OkStatus();
  }

  std::string Detail() const override { return epilogue_.detail(); }

  [[gnu::flatten]] void Configure(BindContext& context, Params& params) const {
    shape_.Measure(context, params);
    if (epilogue_.has_residual()) {
      ConfigureResidual(context, params);
    } else {
      epilogue_.Configure(context.output(), true, context, params.epilogue);
    }
    if (context.gpu() != nullptr) return ConfigureForGpu(context, params);
    params.lanes = context.LanesFor(static_cast<double>(params.batches * params.m * params.n) *
                                    static_cast<double>(params.k));
    params.is_long = static_cast<double>(params.m * params.n) * static_cast<double>(params.k) >
                     kMaxTaskMultiplyAdds;
    params.packs_b = packed_b_.empty() && params.n > 1;
    if (params.packs_b) {
      params.packed_floats = params.k * matrix_.PackedColumns(params.n);
      params.packed_offset =
          context.ReserveScratch(static_cast<double>(params.packed_floats) * sizeof(float) *
                                 (params.batches > 1 ? params.lanes : 1));
    }
  }

  void Run(const Params& params, Frame& frame) const {
    const Epilogue::Target target = epilogue_.Begin(params.epilogue, frame);
    const kernels::Gemm gemm = {.a = frame.input<float>(0),
                                .a_stride = params.k,
                                .b = packed_b_.empty() ? frame.input<float>(1) : packed_b_,
                                .c = target.output,
                                .c_stride = params.n,
                                .m = params.m,
                                .n = params.n,
                                .k = params.k,
                                .bias = target.bias,
                                .residual = target.residual,
                                .activation = target.activation};
    if (params.batches > 1) {
      RunBatches(gemm, params, frame);
    } else if (params.packs_b || params.lanes > 1 || params.is_long) {
      RunShared(gemm, params, frame);
    } else {
      matrix_.gemm(gemm, 0, gemm.n);
    }
    epilogue_.End(params.epilogue, frame);
  }

  void Enqueue(const Params& params, const GpuFrame& frame) const {
    if (!params.on_gpu.Enqueue(frame.input(0), frame.input(kWeightsInput),
                               epilogue_.Begin(params.epilogue, frame).output,
                               epilogue_.ForLibrary(params.epilogue, frame), frame)) {
      epilogue_.Enqueue(params.epilogue, frame);
    }
  }

 private:
  // A residual may make the output larger than the product.
  [[gnu::noinline]] void ConfigureResidual(BindContext& context, Params& params) const {
    Shape product;
    shape_.Infer(context, product).IgnoreError();
    epilogue_.Configure(product, true, context, params.epilogue);
  }

  // Rounds the rows of one product, or the number of several, up to a bucket. The surplus is
  // computed from whatever lies behind the operands into room behind the result, and never read.
  ProductSizes PaddedForGpu(BindContext& context, const Params& params) const {
    constexpr size_t kHarmlessBytes = size_t{4} << 20;
    ProductSizes sizes = params;
    const bool is_one = sizes.batches == 1;
    int64_t& count = is_one ? sizes.m : sizes.batches;
    const auto varies = [&](const kernels::StridedLayout& batches) {
      return !is_one && batches.dense();
    };
    const auto suits = [&](const kernels::StridedLayout& batches) {
      return is_one || batches.dense() || (batches.rank == 1 && batches.strides[0] == 0);
    };
    const auto make_room = [&](int64_t padded) {
      const auto widen = [&](const ValueView& operand, bool grows) {
        const size_t bytes = grows ? operand.bytes / count * padded : operand.bytes;
        return bytes - operand.bytes <= std::max(operand.bytes / 2, kHarmlessBytes) &&
               context.gpu()->MakeRoom(operand, bytes);
      };
      return widen(context.input(0), is_one || varies(sizes.a_batches)) &&
             widen(context.input(kWeightsInput), varies(sizes.b_batches)) &&
             widen(context.output_value(), true) &&
             (!context.has_input(kBiasInput) || widen(context.input(kBiasInput), false)) &&
             (!epilogue_.has_residual() || widen(context.input(kResidualInput), true));
    };
    if (has_fixed_sizes_ || params.epilogue.second_pass || sizes.k == 0 ||
        !suits(sizes.a_batches) || !suits(sizes.b_batches) || !make_room(RowBucket(count))) {
      make_room(count);
    } else {
      count = RowBucket(count);
    }
    return sizes;
  }

  [[gnu::noinline]] void ConfigureForGpu(BindContext& context, Params& params) const {
    const ProductSizes sizes = PaddedForGpu(context, params);
    const auto matrices = [&](kernels::MatrixView view, const kernels::StridedLayout& chosen,
                              int64_t elements) {
      GpuProduct::Matrices result = {view.row_stride, view.column_stride};
      for (int axis = 0; sizes.batches > 1 && axis < chosen.rank; ++axis) {
        result.batches.Append(chosen.sizes[axis], chosen.strides[axis] * elements);
      }
      return result;
    };
    params.on_gpu.Configure(
        {sizes.batches, sizes.m, sizes.n, sizes.k, epilogue_.type()},
        matrices({nullptr, sizes.k}, sizes.a_batches, sizes.m * sizes.k),
        matrices(ViewOfB(nullptr, sizes.k, sizes.n), sizes.b_batches, sizes.k * sizes.n),
        GpuProduct::Dense(sizes.batches, sizes.m, sizes.n), context);
  }

  kernels::MatrixView ViewOfB(const float* data, int64_t k, int64_t n) const {
    return shape_.transpose_b ? kernels::MatrixView{data, 1, k} : kernels::MatrixView{data, n, 1};
  }

  kernels::Gemm WithPackedB(kernels::Gemm gemm, const Params& params, const Frame& frame,
                            int lane) const {
    if (!params.packs_b) return gemm;
    float* packed = frame.scratch<float>(params.packed_offset) + lane * params.packed_floats;
    matrix_.pack(ViewOfB(static_cast<const float*>(gemm.b.data), gemm.k, gemm.n), gemm.k, gemm.n,
                 packed);
    gemm.b = packed;
    return gemm;
  }

  // This and the next stay out of Run(), whose own cost shows in the smallest models.
  [[gnu::noinline]] void RunBatches(const kernels::Gemm& first, const Params& params,
                                    const Frame& frame) const {
    frame.ParallelFor(params.is_long ? 1 : params.lanes, params.batches,
                      [&](int64_t batch, int lane) {
                        kernels::Gemm gemm = first;
                        gemm.a += params.a_batches.Offset(batch) * gemm.m * gemm.k;
                        gemm.b += params.b_batches.Offset(batch) * gemm.k * gemm.n;
                        gemm.c += batch * gemm.m * gemm.n;
                        if (gemm.residual != nullptr) gemm.residual += batch * gemm.m * gemm.n;
                        if (params.is_long) return RunShared(gemm, params, frame);
                        matrix_.gemm(WithPackedB(gemm, params, frame, lane), 0, gemm.n);
                      });
  }

  // Lanes share the longer side, so that each reads only a part of the larger operand.
  [[gnu::noinline]] void RunShared(const kernels::Gemm& whole, const Params& params,
                                   const Frame& frame) const {
    const kernels::Gemm gemm = WithPackedB(whole, params, frame, 0);
    const int lanes = params.lanes;
    int64_t rows = gemm.n >= gemm.m ? gemm.m : CeilDiv(gemm.m, lanes);
    int64_t columns = gemm.n >= gemm.m ? CeilDiv(gemm.n, lanes) : gemm.n;
    if (params.is_long) {
      // Weights that come from memory need about this many rows to hide behind.
      constexpr int64_t kLeastRows = 192;
      const int64_t most_outputs = CeilDiv(kMaxTaskMultiplyAdds, gemm.k);
      const int64_t row_parts = CeilDiv(rows, std::max(most_outputs / columns, kLeastRows));
      rows = CeilDiv(rows, row_parts);
      columns = CeilDiv(columns, CeilDiv(rows * columns, 2 * most_outputs));
    }
    columns = kernels::RoundUp(columns, kernels::kGemmColumnGrain);
    const int64_t across = CeilDiv(gemm.n, columns);
    frame.ParallelFor(lanes, CeilDiv(gemm.m, rows) * across, [&](int64_t task, int /*lane*/) {
      const int64_t row = task / across * rows;
      const int64_t column = task % across * columns;
      kernels::Gemm part = gemm;
      part.m = std::min(rows, gemm.m - row);
      part.a += row * gemm.a_stride;
      part.c += row * gemm.c_stride;
      if (part.residual != nullptr) part.residual += row * gemm.c_stride;
      matrix_.gemm(part, column, std::min(gemm.n, column + columns));
    });
  }

  kernels::MatrixKernels matrix_;
  Epilogue epilogue_;
  ProductShape shape_;
  bool has_fixed_sizes_;
  PackedWeights packed_b_;
};

}  // namespace

std::unique_ptr<Op> MakeMatMul(OpSpec& spec) { return Make<MatMul>(spec); }

Value* LowerMatMul(OpSpec& spec, Builder& builder) {
  if (spec.dtype(0) == DType::kF32) return builder.Emit("stator.MatMul", spec.node().inputs);
  return EmitDotProducts(spec, builder.Input(0), builder.Input(1));
}

// Fusion later folds the scale into the weights, and C into a bias, where they allow it.
Value* LowerGemm(OpSpec& spec, Builder& builder) {
  const bool is_real = spec.dtype(0) == DType::kF32 || spec.dtype(0) == DType::kF64;
  const auto scaled = [&](Value* value, float factor) -> Value* {
    if (!is_real && factor != std::round(factor)) spec.RefuseInputs("a fraction scales integers");
    return factor == 1 ? value : builder.Of(value) * factor;
  };
  const auto operand = [&](int i, const char* transposed) {
    return builder.Transpose(spec.input(i), spec.Flag(transposed) ? Ints{1, 0} : Ints{0, 1});
  };
  Value* product = nullptr;
  if (spec.dtype(0) == DType::kF32) {
    product =
        builder.Emit("stator.MatMul",
                     {spec.Flag("transA") ? operand(0, "transA") : spec.input(0), spec.input(1)},
                     {{"transpose_b", spec.Int("transB", 0)}, {"matrices_only", int64_t{1}}});
  } else {
    product = builder.Emit("MatMul", {operand(0, "transA"), operand(1, "transB")});
  }
  product = scaled(product, spec.Get("alpha", 1.0F));
  const float beta = spec.Get("beta", 1.0F);
  if (!spec.has_input(2) || beta == 0) return product;
  return builder.Emit("Add", {product, scaled(spec.input(2), beta)});
}

}  // namespace stator::ops
