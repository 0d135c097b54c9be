// Normalisations, activations and products with their neighbours fused in.
#include <numeric>

#include "runtime/ops/microsoft/factories.h"

namespace stator::ops::microsoft {
namespace {

Attributes Epsilon(OpSpec& spec) { return {{"epsilon", spec.Get("epsilon", 1e-12F)}}; }

// The bias comes first, so that a product before it takes in both.
Term SkipSum(Builder& builder, int bias_input) {
  const Term sum = PlusOptional(builder.Input(0), builder.Input(bias_input)) + builder.Input(1);
  builder.Provide(3, sum);
  return sum;
}

// Inputs: ids, segment ids, the tables of words, positions and segments, scale, bias and mask.
// `real(x, i)` makes FP32 of what comes from input `i`.
Value* EmbedAndNormalize(OpSpec& spec, Builder& builder, Value* position_ids,
                         absl::FunctionRef<Term(const Term&, int)> real) {
  const Attributes epsilon = Epsilon(spec);
  spec.Ignore("mask_index_type");  // Only GPU kernels give other types.
  if (!spec.has_input(2) || !spec.has_input(3) || !spec.has_input(5) || !spec.has_input(6) ||
      spec.has_input(1) != spec.has_input(4)) {
    spec.Refuse("a required input is missing");
    return nullptr;
  }
  const Term ids = builder.Input(0);
  const auto rows = [&](int table, Value* indices) {
    return real(builder.Input(table).Gather(0, indices), table);
  };
  Term sum = rows(2, ids);
  sum = sum + rows(3, position_ids != nullptr ? position_ids : ids.Size(1).Iota());
  if (spec.has_input(1)) sum = sum + rows(4, spec.input(1));
  builder.Provide(2, sum);

  const Term mask = builder.Input(7);
  builder.Provide(1,
                  mask != nullptr
                      ? Equal(mask, mask.Like(1)).Cast(DType::kI32).Reduce("ReduceSum", {1}, false)
                      : builder.Scalar(0, DType::kI32).Expand({ids.Size(0)}));
  return sum.Apply("LayerNormalization", {real(builder.Input(5), 5), real(builder.Input(6), 6)},
                   epsilon);
}

// The node's attributes without those that describe its activation.
Attributes WithoutActivation(OpSpec& spec) {
  Attributes attributes;
  for (const auto& [name, value] : spec.node().attributes) {
    if (name.starts_with("activation")) continue;
    spec.Ignore(name);
    attributes.emplace(name, value);
  }
  return attributes;
}

// Empty if there is none.
std::string ReadActivation(OpSpec& spec) {
  const std::initializer_list<std::string_view> known = {
      "",     "Clip",    "Elu",      "HardSigmoid", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus", "Softsign",    "Tanh",      "ThresholdedRelu"};
  return std::string(known.begin()[spec.Choice("activation", known)]);
}

// An operand of FusedMatMul. `transBatch` moves its first axis to just before its last.
Term Arranged(OpSpec& spec, Builder& builder, int input, const std::string& letter) {
  const bool moves_batch = spec.Flag("transBatch" + letter);
  const bool transposes = spec.Flag("trans" + letter);
  const Term x = builder.Input(input);
  if (!moves_batch && !transposes) return x;
  const int rank = spec.ExpectRank(input, moves_batch ? 3 : 1).value_or(1);
  if (rank == 1) return x;
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  if (moves_batch) std::rotate(permutation.begin(), permutation.begin() + 1, permutation.end() - 1);
  if (transposes) std::swap(permutation[rank - 2], permutation[rank - 1]);
  return x.Transpose(permutation);
}

}  // namespace

Value* LowerSkipLayerNorm(OpSpec& spec, Builder& builder) {
  return SkipSum(builder, 4)
      .Apply("LayerNormalization", {spec.input(2), spec.input(3)}, Epsilon(spec));
}

Value* LowerSkipRmsNorm(OpSpec& spec, Builder& builder) {
  return SkipSum(builder, 3).Apply("RMSNormalization", {spec.input(2)}, Epsilon(spec));
}

Value* LowerEmbedLayerNorm(OpSpec& spec, Builder& builder) {
  return EmbedAndNormalize(spec, builder, spec.input(8), [](const Term& x, int) { return x; });
}

// After the mask come five scales and five zero points, for the inputs 2 to 6.
Value* LowerQEmbedLayerNorm(OpSpec& spec, Builder& builder) {
  return EmbedAndNormalize(spec, builder, nullptr, [&](const Term& x, int input) {
    return x.Apply("DequantizeLinear", {spec.input(input + 6), spec.input(input + 11)});
  });
}

// Also BiasGelu.
Value* LowerGelu(OpSpec& /*spec*/, Builder& builder) {
  return PlusOptional(builder.Input(0), builder.Input(1)).Apply("Gelu");
}

Value* LowerFastGelu(OpSpec& /*spec*/, Builder& builder) {
  return PlusOptional(builder.Input(0), builder.Input(1))
      .Apply("Gelu", {}, {{"approximate", std::string("tanh")}});
}

Value* LowerQuickGelu(OpSpec& spec, Builder& builder) {
  const Term x = builder.Input(0);
  const float alpha = spec.Get("alpha", 1.702F);
  return x * (alpha == 1 ? x : x * alpha).Apply("Sigmoid");
}

Value* LowerFusedMatMul(OpSpec& spec, Builder& builder) {
  const Term a = Arranged(spec, builder, 0, "A");
  const Term product = a.Apply("MatMul", {Arranged(spec, builder, 1, "B")});
  const float alpha = spec.Get("alpha", 1.0F);
  return alpha == 1 ? product : product * alpha;
}

Value* LowerFusedGemm(OpSpec& spec, Builder& builder) {
  const Term product = builder.Emit("Gemm", spec.node().inputs, WithoutActivation(spec));
  const std::string activation = ReadActivation(spec);
  if (activation.empty()) return product;
  Attributes attributes;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto* number = spec.Find<float>("activation_" + name)) attributes[name] = *number;
  }
  return product.Apply(activation, {}, std::move(attributes));
}

// Input 3 is added before the activation.
Value* LowerFusedConv(OpSpec& spec, Builder& builder) {
  const Term sum = PlusOptional(
      builder.Input(0).Apply("Conv", {spec.input(1), spec.input(2)}, WithoutActivation(spec)),
      builder.Input(3));
  const std::string activation = ReadActivation(spec);
  if (activation.empty()) return sum;
  const FloatList numbers = spec.Get("activation_params", FloatList());
  if (numbers.size() > 2 || (activation == "Clip" && numbers.size() != 2)) {
    spec.Refuse(numbers.size(), " parameters do not suit the activation ", activation);
    return nullptr;
  }
  if (activation == "Clip") return sum.Clip(numbers[0], numbers[1]);
  Attributes attributes;
  for (size_t i = 0; i < numbers.size(); ++i) attributes[i == 0 ? "alpha" : "beta"] = numbers[i];
  return sum.Apply(activation, {}, std::move(attributes));
}

// What skl2onnx writes for nearest neighbours when asked to.
Value* LowerCDist(OpSpec& spec, Builder& builder) {
  const Term squares =
      builder.Input(0).Apply("stator.SquaredDistances", {builder.Input(1).Transpose({1, 0})});
  return spec.Choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : squares.Apply("Sqrt");
}

}  // namespace stator::ops::microsoft
