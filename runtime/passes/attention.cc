#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

// If `value` is another one times a number, steps back to that one and gathers the number.
bool PeelScale(Value*& value, float& scale) {
  Value* unscaled = nullptr;
  float factor = 0;
  if (From("Div", {Any(unscaled), AnyScalar(factor)})(value)) {
    factor = 1 / factor;
  } else if (!From("Mul", {Any(unscaled), AnyScalar(factor)})(value)) {
    return false;
  }
  if (!std::isnormal(scale * factor)) return false;
  scale *= factor;
  value = unscaled;
  return true;
}

bool KeepsLastAxis(const Ints& permutation) {
  return permutation.back() == std::ssize(permutation) - 1;
}

// Steps back over transposes, and over scales too if there is a `scale` to gather them in.
// Returns the permutation through which to read `value`.
Ints PeelOperand(Value*& value, float* scale, bool needs_dense_rows) {
  Ints permutation = IdentityPermutation(value->shape.rank());
  while (true) {
    if (scale != nullptr && PeelScale(value, *scale)) continue;
    const Ints earlier = PermutationOf(value);
    if (earlier.empty() || (needs_dense_rows && !KeepsLastAxis(earlier))) return permutation;
    permutation = Compose(earlier, permutation);
    value = value->producer->input(0);
  }
}

bool IsPlainMatMul(const Node* node) {
  return node != nullptr && node->inputs.size() == 2 && node->attributes.empty();
}

// The product of query and key beneath `scores`, if nothing else uses it.
Node* FindScores(Value* scores, float& scale) {
  scale = 1;
  while (scores->has_one_use() && PeelScale(scores, scale)) {
  }
  Node* product = Producer(scores, "stator.MatMul");
  return scores->has_one_use() && IsPlainMatMul(product) ? product : nullptr;
}

// All layers add the same two, so the first one's sum serves the rest.
Value* SumOf(Value* bias, Value* mask, Builder& builder) {
  const auto is_attention = [](const Node* user) {
    return user != nullptr && user->type == "stator.Attention";
  };
  for (const Node* sum : bias->users) {
    if (sum != nullptr && sum->type == "Add" && sum->inputs == std::vector{bias, mask} &&
        std::ranges::any_of(sum->output()->users, is_attention)) {
      return sum->output();
    }
  }
  return builder.Of(bias) + builder.Of(mask);
}

// A matrix with one number where the key is at most the query, and another elsewhere.
struct Triangles {
  float past;
  float future;
};

class MaskReader {
 public:
  MaskReader(Dim queries, Dim keys) : queries_(queries), keys_(keys) {}

  std::optional<Triangles> Read(Value* value) {
    // Enough for any exporter's, and a bound on the work where values are shared.
    constexpr int kMostValues = 32;
    if (++values_read_ > kMostValues || !Fits(value->shape) ||
        (value->type.dtype != DType::kF32 && value->type.dtype != DType::kBool)) {
      return std::nullopt;
    }
    if (value->constant) return Uniform(*value->constant);
    const Node* node = value->producer;
    if (node == nullptr) return std::nullopt;
    if (Compares(value, "LessOrEqual", 0)) return Triangles{1, 0};
    if (Compares(value, "GreaterOrEqual", 1) || Compares(value, "Greater", 0)) {
      return Triangles{0, 1};
    }
    if (node->type == "Expand") return Read(node->input(0));
    std::array<Triangles, 3> operands = {};
    if (node->inputs.size() > operands.size()) return std::nullopt;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const auto operand = node->inputs[i] != nullptr ? Read(node->inputs[i]) : std::nullopt;
      if (!operand) return std::nullopt;
      operands[i] = *operand;
    }
    const auto [a, b, c] = operands;
    const auto truths = [](bool past, bool future) {
      return Triangles{past ? 1.0F : 0.0F, future ? 1.0F : 0.0F};
    };
    if (node->type == "Where") {
      return Triangles{a.past != 0 ? b.past : c.past, a.future != 0 ? b.future : c.future};
    }
    if (node->type == "Equal") return truths(a.past == b.past, a.future == b.future);
    if (node->type == "Not") return truths(a.past == 0, a.future == 0);
    if (node->type != "Cast") return std::nullopt;
    return value->type.dtype == DType::kBool ? truths(a.past != 0, a.future != 0) : a;
  }

 private:
  static std::optional<Triangles> Uniform(const Tensor& constant) {
    if (constant.shape().elements() != 1) return std::nullopt;
    const float number = constant.dtype() == DType::kF32
                             ? constant.as<float>().front()
                             : static_cast<float>(constant.as<uint8_t>().front());
    return Triangles{number, number};
  }

  // Whether it surely broadcasts to one head's scores.
  bool Fits(const Shape& shape) const {
    for (int axis = -1; axis >= -shape.rank(); --axis) {
      const Dim whole = axis == -1 ? keys_ : axis == -2 ? queries_ : 1;
      if (!shape.dim(axis).Is(1) && !shape.dim(axis).Is(whole)) return false;
    }
    return shape.has_rank();
  }

  // Whether `value` compares the key's position, less the query's, with `distance`.
  bool Compares(Value* value, std::string_view type, int64_t distance) const {
    const auto integer = [](Dim expected) -> Pattern {
      return [expected](Value* x) { return x->KnownInteger().Is(expected); };
    };
    const auto below = [&](Dim end) {
      return From("Range", {integer(0), integer(end), integer(1)});
    };
    const Pattern key = below(keys_);
    const Pattern query = From("Unsqueeze", {below(queries_), integer(1)});
    return From(type, {From("Sub", {key, query}), integer(distance)})(value) ||
           (distance == 0 && From(type, {key, query})(value));
  }

  Dim queries_;
  Dim keys_;
  int values_read_ = 0;
};

}  // namespace

Value* FuseAttention(Node& node, Builder& builder) {
  if (node.type != "stator.MatMul" || !IsPlainMatMul(&node)) return nullptr;
  Value* weights = node.input(0);
  Value* guarded = nullptr;
  const bool zero_nan_rows =
      Sole(From("Where", {Sole(From("IsNaN", {Any(guarded)})), Scalar(0), Same(guarded)}))(weights);
  if (zero_nan_rows) weights = guarded;
  const Node* softmax = Producer(weights, "Softmax");
  if (softmax == nullptr || weights->users.size() != (zero_nan_rows ? 2 : 1)) return nullptr;
  const int rank = weights->shape.rank();
  const auto axis = softmax->Get<int64_t>("axis", -1);
  if (rank < 2 || (axis != -1 && axis != rank - 1)) return nullptr;

  float scale = 1;
  Value* mask = nullptr;
  Node* scores = nullptr;
  const Pattern is_scores = [&](Value* value) {
    return (scores = FindScores(value, scale)) != nullptr;
  };
  // A bias for the distance between tokens comes before the mask.
  Value* bias = nullptr;
  const Pattern is_biased = Sole(From("Add", {is_scores, Any(bias)}));
  if (!Sole(From("Add", {is_biased, Any(mask)}))(softmax->input(0))) {
    bias = nullptr;
    if (!Sole(From("Add", {is_scores, Any(mask)}))(softmax->input(0))) {
      mask = nullptr;
      if (!is_scores(softmax->input(0))) return nullptr;
    }
  }

  std::vector<Value*> inputs = {scores->input(0), scores->input(1), node.input(1)};
  for (const Value* input : inputs) {
    // A constant is better packed once, by a MatMul.
    if (input->shape.rank() != rank || input->constant) return nullptr;
  }
  Attributes attributes = {{"query_perm", PeelOperand(inputs[0], &scale, true)},
                           {"key_perm", PeelOperand(inputs[1], &scale, false)},
                           {"value_perm", PeelOperand(inputs[2], nullptr, false)},
                           {"result_perm", IdentityPermutation(rank)},
                           {"zero_nan_rows", int64_t{zero_nan_rows}}};
  attributes["scale"] = scale;
  if (mask != nullptr) inputs.push_back(bias != nullptr ? SumOf(bias, mask, builder) : mask);
  return builder.Emit("stator.Attention", std::move(inputs), std::move(attributes));
}

// The transpose that puts the heads side by side again.
Value* FuseAttentionResult(Node& node, Builder& builder) {
  const Ints permutation = PermutationOf(node.output());
  if (permutation.empty() || !KeepsLastAxis(permutation) ||
      !Sole(From("stator.Attention"))(node.input(0))) {
    return nullptr;
  }
  const Node& attention = *node.input(0)->producer;
  Attributes attributes = attention.attributes;
  attributes["result_perm"] = Compose(attention.Get("result_perm", Ints()), permutation);
  return builder.Reissue(attention, attention.inputs, std::move(attributes));
}

// Exporters build a causal mask for each request, out of two ranges. Attention needs none.
Value* FuseCausalMask(Node& node, Builder& builder) {
  constexpr int kMask = 3;
  if (node.type != "stator.Attention" || node.input(kMask) == nullptr) return nullptr;
  const auto size = [&](int input, const char* permutation, int from_end) {
    const Ints order = node.Get(permutation, Ints());
    return node.input(input)->shape.dim(static_cast<int>(order[order.size() - from_end]));
  };
  const std::optional<Triangles> mask =
      MaskReader(size(0, "query_perm", 2), size(1, "key_perm", 1)).Read(node.input(kMask));
  // Each query sees the first key, so the lowest number hides as well as minus infinity does.
  const bool is_causal =
      mask && mask->past == 0 && mask->future <= std::numeric_limits<float>::lowest();
  if (!is_causal) return nullptr;
  Attributes attributes = node.attributes;
  attributes["causal"] = int64_t{1};
  return builder.Reissue(node, {node.input(0), node.input(1), node.input(2)},
                         std::move(attributes));
}

}  // namespace stator::rules
