#include <numbers>

#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

// 0.5 * x * (1 + curve), however the product is grouped. `curve` captures `x`.
bool MatchesHalfGate(Value* value, Value* const& x, const Pattern& curve) {
  const Pattern gate = From("Add", {curve, Scalar(1)});
  const Pattern half = Scalar(0.5);
  return Either({From("Mul", {From("Mul", {gate, Same(x)}), half}),
                 From("Mul", {gate, From("Mul", {Same(x), half})}),
                 From("Mul", {From("Mul", {gate, half}), Same(x)})})(value);
}

}  // namespace

Value* FuseGelu(Node& node, Builder& builder) {
  if (node.type != "Mul") return nullptr;
  Value* x = nullptr;
  const Pattern scaled = Either({From("Div", {Any(x), Scalar(std::numbers::sqrt2)}),
                                 From("Mul", {Any(x), Scalar(1 / std::numbers::sqrt2)})});
  if (!MatchesHalfGate(node.output(), x, From("Erf", {scaled}))) return nullptr;
  return builder.Emit("Gelu", {x});
}

Value* FuseGeluTanh(Node& node, Builder& builder) {
  if (node.type != "Mul") return nullptr;
  Value* x = nullptr;
  const Pattern cube = From("Mul", {From("Mul", {Same(x), Same(x)}), Same(x)});
  const Pattern sum = From("Add", {Any(x), From("Mul", {cube, Scalar(0.044715)})});
  const Pattern scaled = From("Mul", {sum, Scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  if (!MatchesHalfGate(node.output(), x, From("Tanh", {scaled}))) return nullptr;
  return builder.Emit("Gelu", {x}, {{"approximate", "tanh"}});
}

// x * sigmoid(x) and x * hard_sigmoid(x).
Value* FuseGatedActivation(Node& node, Builder& builder) {
  if (node.type != "Mul" || node.output()->type.dtype != DType::kF32) return nullptr;
  Value* x = nullptr;
  Value* gate = nullptr;
  if (From("Mul", {From("Sigmoid", {Any(x)}), Same(x)})(node.output())) {
    return builder.Emit("stator.Silu", {x});
  }
  if (From("Mul", {As(gate, From("HardSigmoid", {Any(x)})), Same(x)})(node.output()) &&
      gate->producer->Get("alpha", 0.0F) == 1.0F / 6 && gate->producer->Get("beta", 0.5F) == 0.5F) {
    return builder.Emit("HardSwish", {x});
  }
  return nullptr;
}

}  // namespace stator::rules
