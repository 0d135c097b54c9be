// Self-attention within each of the sequences that lie end to end in one row. The attributes and
// the first four inputs are Attention's, for [1, heads, tokens, depth], but the mask keeps its
// padding. Then come the result of LiveTokens, and the ascending positions of the tokens in it.
#include "runtime/ops/tokens/factories.h"
#include "runtime/ops/tokens/token_mask.h"

namespace stator::ops {
namespace {

class PackedAttention final : public KernelOp<PackedAttention> {
 public:
  // The strides of an operand, or of the result.
  struct Operand {
    int64_t head;
    int64_t token;
    int64_t depth;
  };

  struct Params {
    std::array<Operand, 4> operands;
    TokenMask mask;
    kernels::AttentionHead longest;  // Without addresses.
    int64_t rows;
    int64_t length;
    int64_t heads;
    int64_t tokens;
    int64_t third;  // As in Attention.
    int lanes;
    int64_t kernel_floats;
    int64_t lane_floats;
  };

  explicit PackedAttention(OpSpec& spec)
      : kernels_(spec.kernels()),
        permutations_{spec.Required<Ints>("query_perm"), spec.Required<Ints>("key_perm"),
                      spec.Required<Ints>("value_perm")},
        result_permutation_(spec.Required<Ints>("result_perm")),
        scale_(spec.Required<float>("scale")),
        zero_nan_rows_(spec.Flag("zero_nan_rows")),
        is_joined_(spec.Flag("joined")) {
    // From here on the keys are read as the others are: tokens, then depth.
    std::swap(permutations_[kKey][2], permutations_[kKey][3]);
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    const auto size = [&](int input, int axis) { return SizeOf(context, input, axis); };
    Shape tokens = context.shape(kSlots);
    STATOR_RETURN_IF_ERROR(TokenMask::Check(context.shape(kMask), tokens));
    Shape heads = {TokenMask::HeadsOf(context.shape(kMask))};
    for (const int input : {kQuery, kKey, kValue}) {
      STATOR_RETURN_IF_ERROR(BroadcastWith({size(input, 1)}, heads));
      if (size(input, 0).Contradicts(1) ||
          size(input, 2).Contradicts(context.shape(kPositions).dim(1)) ||
          size(kQuery, 3).Contradicts(size(kKey, 3))) {
        return Invalid("an operand of shape ", context.shape(input), " does not suit the others");
      }
    }
    const Shape result = {1, heads.dim(0), size(kQuery, 2), size(kValue, 3)};
    context.output() = {};
    for (const int64_t axis : result_permutation_) {
      context.output().Append(result.dim(static_cast<int>(axis)));
    }
    return absl::OkStatus();
  }

  void Configure(BindContext& context, Params& params) const {
    for (const int input : {kQuery, kKey, kValue}) {
      auto stored = BroadcastStrides(context.shape(input), context.shape(input));
      if (is_joined_ && context.shape(input)[kJoinedAxis] == 3) stored[kJoinedAxis] = 0;
      const Ints& order = permutations_[input];
      params.operands[input] = {stored[order[1]], stored[order[2]], stored[order[3]]};
    }
    const auto place = [&](int axis) {
      return static_cast<int>(std::ranges::find(result_permutation_, axis) -
                              result_permutation_.begin());
    };
    const auto stored = context.output().Strides();
    params.operands[kResult] = {stored[place(1)], stored[place(2)], 1};
    const Shape& joined = context.shape(kQuery);
    params.third = is_joined_ ? joined[kJoinedAxis] / 3 * joined[-1] : 0;
    params.mask = TokenMask::Of(context.shape(kMask));
    params.rows = context.shape(kSlots)[0];
    params.length = context.shape(kSlots)[1];
    params.heads = context.output()[place(1)];
    params.tokens = context.shape(kPositions)[1];
    const int64_t most = std::min(params.length, params.tokens);
    params.longest = {.queries = std::min(most, kTaskQueries),
                      .keys = most,
                      .depth = SizeOf(context, kQuery, 3).bits(),
                      .value_depth = context.output()[-1],
                      .scale = scale_,
                      .zero_nan_rows = zero_nan_rows_};
    params.lanes =
        context.LanesFor(2 * static_cast<double>(context.output().elements()) *
                         static_cast<double>(params.tokens) / static_cast<double>(params.rows));
    const double kernel_floats = kernels_.attention.scratch_size(kernels_.matrix, params.longest);
    const double lane_floats = kernel_floats + static_cast<double>(params.longest.queries * most);
    params.kernel_floats = kernels::Convert<int64_t>(kernel_floats);
    params.lane_floats = kernels::Convert<int64_t>(lane_floats);
    context.ReserveScratch(lane_floats * params.lanes * sizeof(float));
  }

  void Run(const Params& params, Frame& frame) const {
    const std::span<const int64_t> all(frame.input<int64_t>(kPositions), params.tokens);
    const int64_t parts = kernels::CeilDiv(params.longest.keys, kTaskQueries);
    const int64_t row_tasks = params.heads * parts;
    frame.ParallelFor(params.lanes, params.rows * row_tasks, [&](int64_t task, int lane) {
      const int64_t row = task / row_tasks;
      const auto begin = std::ranges::lower_bound(all, row * params.length);
      const auto end = std::lower_bound(begin, all.end(), (row + 1) * params.length);
      const Task work = {.row = row,
                         .head = task % row_tasks / parts,
                         .first_token = begin - all.begin(),
                         .positions = {begin, end},
                         .first_query = task % parts * kTaskQueries};
      if (work.first_query < end - begin) {
        Attend(params, frame, work, frame.scratch<float>() + lane * params.lane_floats);
      }
    });
  }

 private:
  static constexpr int kQuery = 0;
  static constexpr int kKey = 1;
  static constexpr int kValue = 2;
  static constexpr int kMask = 3;
  static constexpr int kSlots = 4;
  static constexpr int kPositions = 5;
  static constexpr int kResult = 3;  // Among Params::operands.
  static constexpr int kJoinedAxis = 2;
  // Each task packs the keys and values again, which this many queries make up for.
  static constexpr int64_t kTaskQueries = 528;

  struct Task {
    int64_t row;
    int64_t head;
    int64_t first_token;
    std::span<const int64_t> positions;  // Of the sequence's tokens.
    int64_t first_query;
  };

  Dim SizeOf(const ShapeContext& context, int input, int axis) const {
    const auto stored = static_cast<int>(permutations_[input][axis]);
    const Dim size = context.shape(input).dim(stored);
    return is_joined_ && stored == kJoinedAxis ? size.DividedBy(3) : size;
  }

  // In place, unless the sequence has holes.
  static kernels::MatrixView MaskOf(const Params& params, const Frame& frame, const Task& task,
                                    int64_t queries, float* room) {
    const TokenMask& mask = params.mask;
    const auto at = [&](int64_t query, int64_t key) {
      const int64_t start = task.row * params.length;
      return frame.input<float>(kMask) + task.row * mask.row_stride + task.head * mask.head_stride +
             (task.positions[task.first_query + query] - start) * mask.query_stride +
             (task.positions[key] - start) * mask.key_stride;
    };
    const int64_t keys = std::ssize(task.positions);
    if (task.positions.back() - task.positions.front() == keys - 1) {
      return {at(0, 0), mask.query_stride, mask.key_stride};
    }
    const bool varies = mask.query_stride != 0;
    for (int64_t query = 0; query < (varies ? queries : 1); ++query) {
      for (int64_t key = 0; key < keys; ++key) room[query * keys + key] = *at(query, key);
    }
    return {room, varies ? keys : 0, 1};
  }

  void Attend(const Params& params, const Frame& frame, const Task& task, float* scratch) const {
    const auto start = [&](int operand, int64_t token) {
      const Operand& strides = params.operands[operand];
      return task.head * strides.head + (task.first_token + token) * strides.token;
    };
    const auto& [query, key, value, result] = params.operands;
    kernels::AttentionHead head = params.longest;
    head.keys = std::ssize(task.positions);
    head.queries = std::min(kTaskQueries, head.keys - task.first_query);
    head.query = {frame.input<float>(kQuery) + start(kQuery, task.first_query), query.token, 1};
    head.key = {frame.input<float>(kKey) + params.third + start(kKey, 0), key.depth, key.token};
    head.value = {frame.input<float>(kValue) + 2 * params.third + start(kValue, 0), value.token,
                  value.depth};
    head.mask = MaskOf(params, frame, task, head.queries, scratch + params.kernel_floats);
    head.out = frame.output<float>() + start(kResult, task.first_query);
    head.out_stride = result.token;
    kernels_.attention.run(kernels_.matrix, head, scratch);
  }

  const kernels::KernelSet& kernels_;
  std::array<Ints, 3> permutations_;
  Ints result_permutation_;
  float scale_;
  bool zero_nan_rows_;
  bool is_joined_;
};

}  // namespace

std::unique_ptr<Op> MakePackedAttention(OpSpec& spec) { return Make<PackedAttention>(spec); }

}  // namespace stator::ops
