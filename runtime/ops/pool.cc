// Max and average pooling, channels last.
#include <numeric>

#include "runtime/ops/factories.h"
#include "runtime/ops/window_attributes.h"

namespace stator::ops {
namespace {

using kernels::WindowOp;

class Pool final : public KernelOp<Pool> {
 public:
  struct Params {
    kernels::Window window;
    int64_t rows;
  };

  Pool(OpSpec& spec, WindowOp op)
      : window_(spec, true), pool_(spec.kernels().window.find_channelwise(op)) {
    spec.ExpectDType(0, DType::kF32);
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    return window_.InferShape(context.shape(0), window_.kernel(), context.output());
  }

  std::optional<int> BatchAxis(const ShapeContext& /*context*/, int /*input*/,
                               int axis) const override {
    return axis == 0 ? std::optional(0) : std::nullopt;
  }

  void Configure(BindContext& context, Params& params) const {
    params.window = window_.Resolve(context.shape(0), window_.kernel());
    params.rows = context.output()[0] * params.window.y.output;
  }

  void Run(const Params& params, Frame& frame) const {
    pool_({params.window, frame.input<float>(0), frame.output<float>()}, 0, params.rows);
  }

 private:
  WindowAttributes window_;
  kernels::WindowKernels::ChannelwiseFn pool_;
};

Value* ReduceImage(OpSpec& spec, Builder& builder, std::string reduction) {
  const int rank = spec.input(0)->shape.rank();
  if (rank < 3) {
    spec.RefuseInputs("the input's rank must be known at load, and at least 3");
    return nullptr;
  }
  Ints axes(rank - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return builder.Emit(std::move(reduction), {spec.input(0), builder.IntList(axes)});
}

}  // namespace

std::unique_ptr<Op> MakeMaxPool(OpSpec& spec) {
  spec.Ignore("storage_order");  // Only orders the indices, which are not an output here.
  return std::make_unique<Pool>(spec, WindowOp::kMax);
}

std::unique_ptr<Op> MakeAveragePool(OpSpec& spec) {
  return std::make_unique<Pool>(
      spec, spec.Flag("count_include_pad") ? WindowOp::kAverageWithPadding : WindowOp::kAverage);
}

Value* LowerPool(OpSpec& spec, Builder& builder) {
  const auto rank = static_cast<int>(spec.Required<Ints>("kernel_shape").size()) + 2;
  Attributes attributes = spec.TakeAttributes();
  if (!ExpectWindowRank(spec, rank)) return nullptr;
  Value* result =
      builder.Emit(Cat(kOwnPrefix, spec.node().type),
                   {builder.Transpose(spec.input(0), ToChannelsLast(rank))}, std::move(attributes));
  return builder.Transpose(result, ToChannelsFirst(rank));
}

Value* LowerGlobalAveragePool(OpSpec& spec, Builder& builder) {
  return ReduceImage(spec, builder, "ReduceMean");
}

Value* LowerGlobalMaxPool(OpSpec& spec, Builder& builder) {
  return ReduceImage(spec, builder, "ReduceMax");
}

}  // namespace stator::ops
