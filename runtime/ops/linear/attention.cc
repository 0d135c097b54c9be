// softmax(scale * query * key + mask) * value, as fusion makes it. The operands have one rank, at
// least the mask's. Each may be read, and the result written, through a permutation, so the
// transposes around attention cost nothing. Everything broadcasts as the unfused nodes would.
// If they are "joined", the three operands are one tensor, and each is a third of its last axis but
// one. If it is "causal", there is no mask, and each query sees the keys up to its own position.
#include "runtime/core/broadcast.h"
#include "runtime/ops/gpu/gpu_product.h"
#include "runtime/ops/linear/factories.h"

namespace stator::ops {
namespace {

constexpr int kQuery = 0;
constexpr int kKey = 1;
constexpr int kValue = 2;
constexpr int kMask = 3;
constexpr int kResult = 4;

using Strides = std::array<int64_t, kMaxRank>;

Shape Permuted(const Shape& shape, const Ints& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.Append(shape.dim(static_cast<int>(axis)));
  return result;
}

class Attention final : public KernelOp<Attention> {
 public:
  struct Params {
    kernels::AttentionHead head;  // All but its addresses.
    std::array<kernels::StridedLayout, 5> heads;
    int64_t head_count;
    int64_t task_queries;  // Fewer than all, if a head is too much for one task.
    int lanes;
    int64_t scratch_floats;  // For each lane.
    int64_t third;           // Of a joined tensor's axis, in elements; otherwise 0.
    size_t causal_offset;
    bool is_one_launch;
    GpuProduct scoring;
    GpuProduct mixing;
  };

  // The query's and the result's permutations leave the last axis in place.
  explicit Attention(OpSpec& spec)
      : kernels_(spec.kernels()),
        permutations_{spec.Required<Ints>("query_perm"), spec.Required<Ints>("key_perm"),
                      spec.Required<Ints>("value_perm")},
        result_permutation_(spec.Required<Ints>("result_perm")),
        rank_(static_cast<int>(result_permutation_.size())),
        scale_(spec.Required<float>("scale")),
        zero_nan_rows_(spec.Flag("zero_nan_rows")),
        has_mask_(spec.has_input(kMask)),
        is_joined_(spec.Flag("joined")),
        is_causal_(spec.Flag("causal")),
        type_(RealTypeOf(spec)) {
    traits_.lacks_host_kernel = type_ != DType::kF32;
    for (int i = 0; i < spec.input_count(); ++i)
      spec.ExpectDType(i, i == kMask ? DType::kF32 : type_);
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    Shape scores;
    Shape result;
    STATOR_RETURN_IF_ERROR(Infer(context, scores, result));
    context.output() = Permuted(result, result_permutation_);
    return absl::OkStatus();
  }

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    const int logical =
        input == kMask ? context.AlignedAxis(input, axis) : PositionOf(axis, permutations_[input]);
    if (logical >= rank_ - 2 || (is_joined_ && input != kMask && axis == rank_ - 2))
      return std::nullopt;
    return PositionOf(logical, result_permutation_);
  }

  std::string Detail() const override { return is_causal_ ? "causal" : has_mask_ ? "masked" : ""; }

  void Configure(BindContext& context, Params& params) const {
    Shape scores;
    Shape result;
    Infer(context, scores, result).IgnoreError();
    std::array<Strides, 5> strides = {};
    for (const int i : {kQuery, kKey, kValue}) {
      Strides stored = BroadcastStrides(context.shape(i), context.shape(i));
      if (is_joined_ && context.shape(i)[-2] == 3) stored[rank_ - 2] = 0;
      for (int axis = 0; axis < rank_; ++axis) strides[i][axis] = stored[permutations_[i][axis]];
    }
    if (has_mask_) strides[kMask] = BroadcastStrides(context.shape(kMask), scores);
    const Strides stored = context.output().Strides();
    for (int axis = 0; axis < rank_; ++axis)
      strides[kResult][result_permutation_[axis]] = stored[axis];

    for (size_t i = 0; i < strides.size(); ++i) {
      params.heads[i].rank = 0;
      for (int axis = 0; axis < rank_ - 2; ++axis)
        params.heads[i].Append(result[axis], strides[i][axis]);
    }
    const auto matrix = [&](int i) {
      return kernels::MatrixView{nullptr, strides[i][rank_ - 2], strides[i][rank_ - 1]};
    };
    params.head = {.query = matrix(kQuery),
                   .key = matrix(kKey),
                   .value = matrix(kValue),
                   .mask = matrix(kMask),
                   .out_stride = strides[kResult][rank_ - 2],
                   .queries = result[-2],
                   .keys = scores[-1],
                   .depth = context.shape(kQuery)[-1],
                   .value_depth = result[-1],
                   .scale = scale_,
                   .zero_nan_rows = zero_nan_rows_};
    params.head_count = result.Product(0, rank_ - 2).bits();
    params.third = is_joined_ ? context.shape(kQuery)[-2] / 3 * context.shape(kQuery)[-1] : 0;
    if (context.gpu() != nullptr) return ConfigureForGpu(context, params);
    params.lanes = context.LanesFor(2 * static_cast<double>(result.elements()) *
                                    static_cast<double>(params.head.keys));
    // Each task packs the keys and values again, which this many queries make up for.
    constexpr int64_t kLeastQueries = 480;
    const int64_t per_query = params.head.keys * (params.head.depth + params.head.value_depth);
    params.task_queries = std::max(kMaxTaskMultiplyAdds / (per_query + 1), kLeastQueries);
    const double floats = kernels_.attention.scratch_size(kernels_.matrix, params.head);
    context.ReserveScratch(floats * params.lanes * sizeof(float));
    params.scratch_floats = kernels::Convert<int64_t>(floats);
    if (!is_causal_) return;
    params.head.mask = {nullptr, -1, 1};
    params.causal_offset = context.ReserveScratch(
        static_cast<double>(params.head.queries + params.head.keys) * sizeof(float));
  }

  void Run(const Params& params, Frame& frame) const {
    const int64_t parts = kernels::CeilDiv(params.head.queries, params.task_queries);
    const float* causal_mask = is_causal_ ? WriteCausalMask(params, frame) : nullptr;
    frame.ParallelFor(params.lanes, params.head_count * parts, [&](int64_t task, int lane) {
      const int64_t index = task / parts;
      const int64_t first = task % parts * params.task_queries;
      const auto start = [&](int i) {
        return frame.input<float>(i) + params.heads[i].Offset(index);
      };
      kernels::AttentionHead head = params.head;
      head.queries = std::min(params.task_queries, head.queries - first);
      head.query.data = start(kQuery) + first * head.query.row_stride;
      head.key.data = start(kKey) + params.third;
      head.value.data = start(kValue) + 2 * params.third;
      if (has_mask_) head.mask.data = start(kMask) + first * head.mask.row_stride;
      if (is_causal_) head.mask.data = causal_mask - first;
      head.out =
          frame.output<float>() + params.heads[kResult].Offset(index) + first * head.out_stride;
      kernels_.attention.run(kernels_.matrix, head,
                             frame.scratch<float>() + lane * params.scratch_floats);
    });
  }

  void Enqueue(const Params& params, const GpuFrame& frame) const {
    params.is_one_launch ? EnqueueFused(params, frame) : EnqueueProducts(params, frame);
  }

 private:
  // Each row is the one above it, moved right by one, so all lie in one line. Returns the first.
  static const float* WriteCausalMask(const Params& params, const Frame& frame) {
    auto* line = frame.scratch<float>(params.causal_offset);
    float* future = std::fill_n(line, params.head.queries, 0.0F);
    std::fill_n(future, params.head.keys, -std::numeric_limits<float>::infinity());
    return future - 1;
  }

  void EnqueueFused(const Params& params, const GpuFrame& frame) const {
    const kernels::AttentionHead& head = params.head;
    const gpu::AttentionTask task = {
        .queries = head.queries,
        .keys = head.keys,
        .depth = static_cast<int>(head.depth),
        .value_depth = static_cast<int>(head.value_depth),
        .scale = scale_,
        .zero_nan_rows = zero_nan_rows_,
        .query = frame.reals(kQuery, type_),
        .key = frame.reals(kKey, type_),
        .value = frame.reals(kValue, type_),
        .mask = has_mask_ ? frame.input<float>(kMask) : nullptr,
        .output = frame.output_reals(type_),
        .of_query = {0, head.query.row_stride, 1, params.heads[kQuery]},
        .of_key = {params.third, head.key.column_stride, head.key.row_stride, params.heads[kKey]},
        .of_value = {2 * params.third, head.value.row_stride, head.value.column_stride,
                     params.heads[kValue]},
        .of_mask = {0, head.mask.row_stride, head.mask.column_stride, params.heads[kMask]},
        .of_output = {0, head.out_stride, 1, params.heads[kResult]}};
    constexpr int kShallow = gpu::kMaxAttentionDepth / 2;
    if (std::max(head.depth, head.value_depth) <= kShallow) {
      return frame.Launch(gpu::FusedAttention<kShallow>::Of(params.head_count, task));
    }
    frame.Launch(gpu::FusedAttention<gpu::kMaxAttentionDepth>::Of(params.head_count, task));
  }

  // The scores of all heads lie at the start of the scratch.
  void EnqueueProducts(const Params& params, const GpuFrame& frame) const {
    const kernels::AttentionHead& head = params.head;
    auto* scores = frame.scratch<float>();
    if (head.keys > 0) {
      params.scoring.Enqueue(frame.input<float>(kQuery), frame.input<float>(kKey), scores, {},
                             frame);
      gpu::Softmax softmax = {.split = {params.head_count * head.queries, head.keys, 1},
                              .input = scores,
                              .output = scores,
                              .zero_nan_lines = zero_nan_rows_,
                              .scale = scale_,
                              .mask = has_mask_ ? frame.input<float>(kMask) : nullptr,
                              .mask_stride = head.mask.column_stride,
                              .mask_lines = params.heads[kMask]};
      softmax.mask_lines.Append(head.queries, head.mask.row_stride);
      frame.Launch(softmax);
    }
    params.mixing.Enqueue(scores, frame.input<float>(kValue), frame.output<float>(), {}, frame);
  }

  // Passes join operands, or store them in FP16, only where the heads suit the one launch.
  void ConfigureForGpu(BindContext& context, Params& params) const {
    const kernels::AttentionHead& head = params.head;
    params.is_one_launch = context.gpu()->is_tuned() &&
                           std::max(head.depth, head.value_depth) <= gpu::kMaxAttentionDepth;
    if (params.is_one_launch) return;
    const int64_t heads = params.head_count;
    const double bytes =
        static_cast<double>(heads * head.queries) * static_cast<double>(head.keys) * sizeof(float);
    context.ReserveScratch(bytes);
    if (bytes > static_cast<double>(kMaxElements)) return;  // The memory limit refuses it.
    const auto matrices = [&](int i, const kernels::MatrixView& view) {
      return GpuProduct::Matrices{view.row_stride, view.column_stride, params.heads[i]};
    };
    const GpuProduct::Matrices scores = GpuProduct::Dense(heads, head.queries, head.keys);
    params.scoring.Configure({heads, head.queries, head.keys, head.depth},
                             matrices(kQuery, head.query), matrices(kKey, head.key), scores,
                             context);
    params.mixing.Configure({heads, head.queries, head.value_depth, head.keys}, scores,
                            matrices(kValue, head.value),
                            matrices(kResult, {nullptr, head.out_stride}), context);
  }

  static int PositionOf(int axis, const Ints& permutation) {
    return static_cast<int>(std::ranges::find(permutation, axis) - permutation.begin());
  }

  absl::Status Multiply(const Shape& a, const Shape& b, Shape& product) const {
    if (a.dim(-1).Contradicts(b.dim(-2))) return Invalid("cannot multiply ", a, " by ", b);
    product = a.Slice(0, rank_ - 2);
    STATOR_RETURN_IF_ERROR(BroadcastWith(b.Slice(0, rank_ - 2), product));
    product.Append(a.dim(-2));
    product.Append(b.dim(-1));
    return absl::OkStatus();
  }

  absl::Status Infer(const ShapeContext& context, Shape& scores, Shape& result) const {
    for (int i = 0; i < context.input_count(); ++i) {
      const int rank = context.shape(i).rank();
      if (i == kMask ? rank > rank_ : rank != rank_) {
        return Invalid("expected rank ", rank_, ", got shape ", context.shape(i));
      }
    }
    const auto operand = [&](int i) {
      Shape shape = context.shape(i);
      if (is_joined_) shape.Set(-2, shape.dim(-2).DividedBy(3));
      return Permuted(shape, permutations_[i]);
    };
    STATOR_RETURN_IF_ERROR(Multiply(operand(kQuery), operand(kKey), scores));
    if (has_mask_) STATOR_RETURN_IF_ERROR(BroadcastWith(context.shape(kMask), scores));
    return Multiply(scores, operand(kValue), result);
  }

  const kernels::KernelSet& kernels_;
  std::array<Ints, 3> permutations_;
  Ints result_permutation_;
  int rank_;
  float scale_;
  bool zero_nan_rows_;
  bool has_mask_;
  bool is_joined_;
  bool is_causal_;
  DType type_;
};

}  // namespace

std::unique_ptr<Op> MakeAttention(OpSpec& spec) { return Make<Attention>(spec); }

}  // namespace stator::ops
