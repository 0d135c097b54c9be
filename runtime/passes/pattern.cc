#include "runtime/passes/pattern.h"

#include <algorithm>
#include <cmath>

namespace stator::rules {

Node* Producer(const Value* value, std::string_view type) {
  const bool matches =
      value != nullptr && value->producer != nullptr && value->producer->type == type;
  return matches ? value->producer : nullptr;
}

Pattern Any(Value*& capture) {
  return [&capture](Value* value) {
    capture = value;
    return value != nullptr;
  };
}

Pattern Same(Value* const& captured) {
  return [&captured](Value* value) {
    return value == captured ||
           (value != nullptr && value->constant && value->constant == captured->constant);
  };
}

Pattern AnyScalar(float& capture) {
  return [&capture](Value* value) {
    const std::optional<float> scalar = value != nullptr ? value->AsScalar() : std::nullopt;
    if (scalar) capture = *scalar;
    return scalar.has_value();
  };
}

Pattern Scalar(double expected) {
  return [expected](Value* value) {
    float scalar = 0;
    return AnyScalar(scalar)(value) && std::abs(scalar - expected) <= 2e-7 * std::abs(expected);
  };
}

Pattern From(std::string_view type, std::vector<Pattern> inputs) {
  return [type, inputs = std::move(inputs)](Value* value) {
    const Node* node = Producer(value, type);
    if (node == nullptr) return false;
    size_t i = 0;
    if (std::ranges::all_of(inputs,
                            [&](const Pattern& input) { return input(node->input(i++)); })) {
      return true;
    }
    return (type == "Add" || type == "Mul") && inputs.size() == 2 && inputs[0](node->input(1)) &&
           inputs[1](node->input(0));
  };
}

Pattern As(Value*& capture, Pattern pattern) {
  return [&capture, pattern = std::move(pattern)](Value* value) {
    capture = value;
    return pattern(value);
  };
}

Pattern Sole(Pattern pattern) {
  return [pattern = std::move(pattern)](Value* value) {
    return value != nullptr && value->has_one_use() && pattern(value);
  };
}

Pattern Either(std::vector<Pattern> alternatives) {
  return [alternatives = std::move(alternatives)](Value* value) {
    return std::ranges::any_of(alternatives, [&](const Pattern& each) { return each(value); });
  };
}

}  // namespace stator::rules
