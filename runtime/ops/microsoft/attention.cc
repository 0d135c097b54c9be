// Attention without past state, with masks as ONNX Runtime's CPU kernels read them.
#include "runtime/ops/microsoft/factories.h"

namespace stator::ops::microsoft {
namespace {

// Reads the attributes that the three operators share, and emits their common part.
class AttentionLowering {
 public:
  AttentionLowering(OpSpec& spec, Builder& builder, std::initializer_list<int> past_inputs)
      : spec_(spec),
        builder_(builder),
        heads_(spec.Required<int64_t>("num_heads")),
        widths_(spec.Get("qkv_hidden_sizes", Ints())),
        scale_(spec.Get("scale", 0.0F)),
        masked_score_(spec.Get("mask_filter_value", -10000.0F)),
        is_causal_(spec.Flag("unidirectional")) {
    if (heads_ < 1 || heads_ > INT32_MAX) spec.Refuse("there cannot be ", heads_, " heads");
    if (spec.Flag("do_rotary")) spec.Refuse("'do_rotary' is not supported");
    spec.Ignore("rotary_embedding_dim");
    if (spec.Flag("past_present_share_buffer") ||
        std::ranges::any_of(past_inputs, [&](int i) { return spec.has_input(i); })) {
      spec.Refuse("past state is not supported");
    }
  }

  // From [batch, length, heads * depth] to [batch, heads, length, depth].
  Term SplitHeads(const Term& x) const {
    return x.Reshape({x.Sizes(0, 2), heads_, x.Size(2) / heads_}).Transpose({0, 2, 1, 3});
  }

  // The operands have their heads split, and the result has them side by side.
  Term Attend(const Term& query, const Term& key, const Term& value, int mask_input,
              Value* score_bias) const {
    const Term scale = scale_ != 0 ? builder_.Scalar(scale_)
                                   : 1 / query.Size(3).Squeeze({0}).Cast(DType::kF32).Apply("Sqrt");
    const Term scores = query.Apply("MatMul", {key.Transpose({0, 1, 3, 2})}) * scale;

    // All that is added to the scores is summed first, which is the form that fusion knows.
    Term added = builder_.Of(nullptr);
    if (spec_.has_input(mask_input)) {
      added = Visible(mask_input, query, key)
                  .Select(builder_.Scalar(0), builder_.Scalar(masked_score_));
    }
    if (is_causal_) {
      const Term is_past = key.Size(2).Iota() <= query.Size(2).Iota().Unsqueeze({1});
      added = is_past.Select(added != nullptr ? added : builder_.Scalar(0),
                             builder_.Scalar(std::numeric_limits<float>::lowest()));
    }
    if (score_bias != nullptr) added = PlusOptional(builder_.Of(score_bias), added);

    const Term result = PlusOptional(scores, added).Apply("Softmax").Apply("MatMul", {value});
    return result.Transpose({0, 2, 1, 3})
        .Reshape({query.Size(0), query.Size(2), value.Size(3) * heads_});
  }

  // `packed` is [batch, length, query, key and value side by side].
  Term AttendPacked(const Term& packed, int mask_input, Value* score_bias) const {
    const Term sizes =
        widths_.empty() ? (packed.Size(2) / 3).Expand({3}) : builder_.IntList(widths_);
    const std::vector<Term> parts =
        builder_.EmitMany(3, "Split", {packed, sizes}, {{"axis", int64_t{2}}});
    return Attend(SplitHeads(parts[0]), SplitHeads(parts[1]), SplitHeads(parts[2]), mask_input,
                  score_bias);
  }

 private:
  // Which keys the mask shows, in a shape that broadcasts to the scores.
  Term Visible(int input, const Term& query, const Term& key) const {
    const Term mask = builder_.Input(input);
    const int rank = spec_.ExpectRank(input, 1, 3).value_or(3);
    if (rank > 1) return (mask > 0).Unsqueeze(rank == 2 ? Ints{1, 2} : Ints{1});

    // Each row's end, and then perhaps each row's start. A sum over a row's mask is only its end,
    // and knowing so at load keeps the rows provably apart.
    const Term positions = key.Size(2).Iota().Cast(mask.dtype());
    const Term batch = query.Size(0);
    if (IsSum(mask)) return positions < mask.Reshape({batch, 1, 1, 1});
    const Term given = mask.Reshape({-1, batch, 1, 1, 1});
    const Term bounds = given.Concat(0, {mask.Like(0).Expand({2 - given.Size(0), batch, 1, 1, 1})});
    return (positions < bounds.At(0, 0)) & (positions >= bounds.At(0, 1));
  }

  static bool IsSum(const Value* value) {
    return value->producer != nullptr && value->producer->type == "ReduceSum";
  }

  OpSpec& spec_;
  Builder& builder_;
  int64_t heads_;
  Ints widths_;
  float scale_;  // 0 stands for the usual one.
  float masked_score_;
  bool is_causal_;
};

}  // namespace

// Inputs: x, weights, bias, mask, past, score bias, past length.
Value* LowerAttention(OpSpec& spec, Builder& builder) {
  const AttentionLowering attention(spec, builder, {4, 6});
  if (!spec.ok()) return nullptr;
  const Term packed = builder.Input(0).Apply("MatMul", {spec.input(1)});
  return attention.AttendPacked(PlusOptional(packed, builder.Input(2)), 3, spec.input(5));
}

// Inputs: x, weights, bias, their two scales, mask, their two zero points, past.
Value* LowerQAttention(OpSpec& spec, Builder& builder) {
  const AttentionLowering attention(spec, builder, {8});
  if (!spec.ok()) return nullptr;
  const Term packed = QuantizedProduct({builder.Input(0), builder.Input(3), spec.input(6)},
                                       {builder.Input(1), builder.Input(4), spec.input(7)});
  return attention.AttendPacked(packed + builder.Input(2), 5, nullptr);
}

// Inputs: query, key, value, their biases in one vector, mask, score bias, and four of past state.
Value* LowerMultiHeadAttention(OpSpec& spec, Builder& builder) {
  const AttentionLowering attention(spec, builder, {6, 7, 8, 9});
  if (!spec.has_input(1) || !spec.has_input(2)) spec.Refuse("packed inputs are not supported");
  if (!spec.ok()) return nullptr;
  // A key and a value of rank 4 have their biases added and their heads split already.
  const bool are_split = spec.ExpectRank(1, 3, 4) == 4;
  const Term width = builder.Input(0).Size(2);
  const auto operand = [&](int i) {
    const Term x = builder.Input(i);
    if (i > 0 && are_split) return x;
    if (!spec.has_input(3)) return attention.SplitHeads(x);
    const Term begin = width * i;
    return attention.SplitHeads(x + builder.Input(3).Slice(0, begin, begin + x.Size(2)));
  };
  const std::array operands = {operand(0), operand(1), operand(2)};
  return attention.Attend(operands[0], operands[1], operands[2], 4, spec.input(5));
}

}  // namespace stator::ops::microsoft
