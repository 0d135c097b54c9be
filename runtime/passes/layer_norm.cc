#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

Pattern MeanOfLastAxis(Pattern input) {
  return [mean = From("ReduceMean", {std::move(input)})](Value* value) {
    if (!mean(value) || value->producer->Get<int64_t>("keepdims", 1) == 0) return false;
    const Value* axes = value->producer->input(1);
    if (axes == nullptr || !axes->constant || axes->type.dtype != DType::kI64) return false;
    const std::span<const int64_t> list = axes->constant->as<int64_t>();
    return list.size() == 1 && value->shape.rank() > 0 &&
           (list[0] == -1 || list[0] == value->shape.rank() - 1);
  };
}

}  // namespace

// (x - mean) / sqrt(mean((x - mean)^2) + epsilon)
Value* FuseLayerNorm(Node& node, Builder& builder) {
  if (node.type != "Div") return nullptr;
  Value* x = nullptr;
  float epsilon = 0;
  const Pattern centred = From("Sub", {Same(x), MeanOfLastAxis(Same(x))});
  const Pattern variance = MeanOfLastAxis(From("Mul", {centred, centred}));
  const Pattern deviation = From("Sqrt", {From("Add", {variance, AnyScalar(epsilon)})});
  if (!From("Sub", {Any(x)})(node.input(0)) || !From("Div", {centred, deviation})(node.output())) {
    return nullptr;
  }
  return builder.Emit("stator.LayerNorm", {x}, {{"epsilon", epsilon}});
}

// A Mul becomes the scale, and then an Add the bias, if it surely has the normalised shape.
Value* FuseLayerNormWeights(Node& node, Builder& builder) {
  if (node.type != "Mul" && node.type != "Add") return nullptr;
  Value* normalized = nullptr;
  Value* weights = nullptr;
  if (!From(node.type,
            {As(normalized, Sole(From("stator.LayerNorm"))), Any(weights)})(node.output())) {
    return nullptr;
  }
  const Node& norm = *normalized->producer;
  const Shape& shape = normalized->shape;
  const size_t place = node.type == "Mul" ? 1 : 2;
  const absl::StatusOr<int> axis = ResolveAxis(norm.Get<int64_t>("axis", -1), shape.rank());
  if (norm.inputs.size() > place || !axis.ok() ||
      !weights->shape.Is(shape.Slice(*axis, shape.rank()))) {
    return nullptr;
  }
  std::vector<Value*> inputs = norm.inputs;
  inputs.resize(place);
  inputs.push_back(weights);
  return builder.Reissue(norm, std::move(inputs), norm.attributes);
}

}  // namespace stator::rules
