// Matrix products, with NumPy's rules for vectors and batches.
#include "runtime/core/broadcast.h"
#include "runtime/ops/epilogue.h"
#include "runtime/ops/factories.h"

namespace stator::ops {
namespace {

using kernels::CeilDiv;

// A vector has no batch axes.
Shape BatchOf(const Shape& shape) { return shape.Slice(0, std::max(shape.rank() - 2, 0)); }

class MatMul final : public KernelOp<MatMul> {
 public:
  struct Params {
    int64_t m, n, k;
    int64_t batches;
    int lanes;
    bool packs_b;
    size_t packed_offset;
    int64_t packed_floats;  // For each lane.
    kernels::StridedLayout a_batches;
    kernels::StridedLayout b_batches;
    Epilogue::Binding epilogue;
  };

  explicit MatMul(OpSpec& spec)
      : matrix_(spec.kernels().matrix),
        epilogue_(spec),
        transpose_b_(spec.Flag("transpose_b")),
        matrices_only_(spec.Flag("matrices_only")) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    Shape product;
    STATOR_RETURN_IF_ERROR(InferProduct(context, product));
    return epilogue_.InferShapes(product, context);
  }

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    const int from_end = context.shape(input).rank() - axis;
    if (context.shape(1).rank() < 2 || context.shape(0).rank() < 2) return std::nullopt;
    if ((input == 0 && from_end == 1) || (input == 1 && from_end <= 2) || input == kBiasInput) {
      return std::nullopt;
    }
    return context.AlignedAxis(input, axis);
  }

  absl::Status Prepare(PrepareContext& context) override {
    const Tensor* b = context.constant(kWeightsInput);
    if (b == nullptr || b->shape().rank() != 2 || b->shape().elements() == 0)
      return absl::OkStatus();
    const int64_t k = Depth(b->shape()).bits();
    const int64_t n = Columns(b->shape()).bits();
    STATOR_ASSIGN_OR_RETURN(
        packed_b_, context.Pack(kWeightsInput, transpose_b_ ? "matrix, transposed" : "matrix",
                                k * matrix_.PackedColumns(n), [&](float* packed) {
                                  matrix_.pack(ViewOfB(b->as<float>().data(), k, n), k, n, packed);
                                }));
    return absl::OkStatus();
  }

  std::string Detail() const override { return epilogue_.detail(); }

  void Configure(BindContext& context, Params& params) const {
    const Shape& a = context.shape(0);
    const Shape& b = context.shape(1);
    params.k = a[-1];
    params.m = a.rank() > 1 ? a[-2] : 1;
    params.n = Columns(b).bits();
    Shape batch = BatchOf(a);
    BroadcastWith(BatchOf(b), batch).IgnoreError();
    params.batches = batch.elements();
    if (BatchOf(b).elements() == 1) {  // Then all rows of A make one tall matrix.
      params.m *= std::exchange(params.batches, 1);
    } else {
      BroadcastLayout(BatchOf(a), batch, params.a_batches);
      BroadcastLayout(BatchOf(b), batch, params.b_batches);
    }
    params.lanes = context.LanesFor(static_cast<double>(params.batches * params.m * params.n) *
                                    static_cast<double>(params.k));
    params.packs_b = packed_b_ == nullptr && params.n > 1;
    if (params.packs_b) {
      params.packed_floats = params.k * matrix_.PackedColumns(params.n);
      params.packed_offset =
          context.ReserveScratch(static_cast<double>(params.packed_floats) * sizeof(float) *
                                 (params.batches > 1 ? params.lanes : 1));
    }
    Shape product;
    InferProduct(context, product).IgnoreError();
    epilogue_.Configure(product, true, context, params.epilogue);
  }

  void Run(const Params& params, Frame& frame) const {
    const Epilogue::Target target = epilogue_.Begin(params.epilogue, frame);
    const kernels::Gemm gemm = {.a = frame.input<float>(0),
                                .a_stride = params.k,
                                .b = packed_b_ != nullptr ? packed_b_ : frame.input<float>(1),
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
    } else if (params.packs_b || params.lanes > 1) {
      RunShared(gemm, params, frame);
    } else {
      matrix_.gemm(gemm, 0, gemm.n);
    }
    epilogue_.End(params.epilogue, frame);
  }

 private:
  Dim Depth(const Shape& b) const { return b.dim(b.rank() == 1 || transpose_b_ ? -1 : -2); }
  Dim Columns(const Shape& b) const { return b.rank() == 1 ? 1 : b.dim(transpose_b_ ? -2 : -1); }

  kernels::MatrixView ViewOfB(const float* data, int64_t k, int64_t n) const {
    return transpose_b_ ? kernels::MatrixView{data, 1, k} : kernels::MatrixView{data, n, 1};
  }

  absl::Status InferProduct(const ShapeContext& context, Shape& product) const {
    const Shape& a = context.shape(0);
    const Shape& b = context.shape(1);
    if (a.rank() == 0 || b.rank() == 0 || (matrices_only_ && (a.rank() != 2 || b.rank() != 2)) ||
        a.dim(-1).Contradicts(Depth(b))) {
      return Invalid("cannot multiply ", a, " by ", transpose_b_ ? "the transpose of " : "", b);
    }
    product = BatchOf(a);
    STATOR_RETURN_IF_ERROR(BroadcastWith(BatchOf(b), product));
    if (a.rank() > 1) product.Append(a.dim(-2));
    if (b.rank() > 1) product.Append(Columns(b));
    return absl::OkStatus();
  }

  kernels::Gemm WithPackedB(kernels::Gemm gemm, const Params& params, const Frame& frame,
                            int lane) const {
    if (!params.packs_b) return gemm;
    float* packed = frame.scratch<float>(params.packed_offset) + lane * params.packed_floats;
    matrix_.pack(ViewOfB(gemm.b, gemm.k, gemm.n), gemm.k, gemm.n, packed);
    gemm.b = packed;
    return gemm;
  }

  // This and the next stay out of Run(), whose own cost shows in the smallest models.
  [[gnu::noinline]] void RunBatches(const kernels::Gemm& first, const Params& params,
                                    const Frame& frame) const {
    frame.ParallelFor(params.lanes, params.batches, [&](int64_t batch, int lane) {
      kernels::Gemm gemm = first;
      gemm.a += params.a_batches.Offset(batch) * gemm.m * gemm.k;
      gemm.b += params.b_batches.Offset(batch) * gemm.k * gemm.n;
      gemm.c += batch * gemm.m * gemm.n;
      if (gemm.residual != nullptr) gemm.residual += batch * gemm.m * gemm.n;
      matrix_.gemm(WithPackedB(gemm, params, frame, lane), 0, gemm.n);
    });
  }

  // Lanes share the longer side, so that each reads only a part of the larger operand.
  [[gnu::noinline]] void RunShared(const kernels::Gemm& whole, const Params& params,
                                   const Frame& frame) const {
    const kernels::Gemm gemm = WithPackedB(whole, params, frame, 0);
    const int lanes = params.lanes;
    if (gemm.n >= gemm.m) {
      const int64_t columns = kernels::RoundUp(CeilDiv(gemm.n, lanes), kernels::kGemmColumnGrain);
      frame.ParallelFor(lanes, CeilDiv(gemm.n, columns), [&](int64_t task, int /*lane*/) {
        matrix_.gemm(gemm, task * columns, std::min(gemm.n, (task + 1) * columns));
      });
      return;
    }
    const int64_t rows = CeilDiv(gemm.m, lanes);
    frame.ParallelFor(lanes, CeilDiv(gemm.m, rows), [&](int64_t task, int /*lane*/) {
      kernels::Gemm part = gemm;
      part.m = std::min(rows, gemm.m - task * rows);
      part.a += task * rows * gemm.a_stride;
      part.c += task * rows * gemm.c_stride;
      if (part.residual != nullptr) part.residual += task * rows * gemm.c_stride;
      matrix_.gemm(part, 0, part.n);
    });
  }

  kernels::MatrixKernels matrix_;
  Epilogue epilogue_;
  bool transpose_b_;
  bool matrices_only_;
  const float* packed_b_ = nullptr;
};

}  // namespace

std::unique_ptr<Op> MakeMatMul(OpSpec& spec) { return Make<MatMul>(spec); }

Value* LowerMatMul(OpSpec& spec, Builder& builder) {
  return builder.Emit("stator.MatMul", spec.node().inputs);
}

// Fusion later folds the scale into the weights, and C into a bias, where they allow it.
Value* LowerGemm(OpSpec& spec, Builder& builder) {
  const auto scaled = [&](Value* value, float factor) {
    return factor == 1 ? value
                       : builder.Emit("Mul", {value, builder.Scalar(factor, spec.dtype(0))});
  };
  Value* a = spec.Flag("transA") ? builder.Transpose(spec.input(0), {1, 0}) : spec.input(0);
  Value* product =
      builder.Emit("stator.MatMul", {a, spec.input(1)},
                   {{"transpose_b", spec.Int("transB", 0)}, {"matrices_only", int64_t{1}}});
  product = scaled(product, spec.Get("alpha", 1.0F));
  const float beta = spec.Get("beta", 1.0F);
  if (!spec.has_input(2) || beta == 0) return product;
  return builder.Emit("Add", {product, scaled(spec.input(2), beta)});
}

}  // namespace stator::ops
