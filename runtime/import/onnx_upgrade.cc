#include "runtime/import/onnx_upgrade.h"

#include <array>

#include "runtime/import/onnx_tensor.h"

namespace stator {
namespace {

struct MovedAttribute {
  std::string_view type_prefix;
  std::string_view attribute;
  size_t input;
};

// Attributes that later opsets turned into inputs.
constexpr auto kMovedAttributes = std::to_array<MovedAttribute>({
    {"Clip", "min", 1},
    {"Clip", "max", 2},
    {"Reduce", "axes", 1},
    {"Slice", "starts", 1},
    {"Slice", "ends", 2},
    {"Slice", "axes", 3},
    {"Split", "split", 1},
    {"Squeeze", "axes", 1},
    {"Unsqueeze", "axes", 1},
});

void MoveToInput(const MovedAttribute& moved, Graph& graph, Node& node) {
  SharedTensor tensor;
  if (const auto* list = node.Find<Ints>(moved.attribute)) {
    tensor = Share(Tensor::Of(DType::kI64, {std::ssize(*list)}, *list));
  } else if (const auto* number = node.Find<float>(moved.attribute)) {
    tensor = Share(Tensor::Of<float>(DType::kF32, {}, {*number}));
  }
  // An attribute that stays is refused later.
  if (tensor == nullptr || node.input(moved.input) != nullptr) return;
  node.inputs.resize(std::max(node.inputs.size(), moved.input + 1));
  node.inputs[moved.input] = graph.AddConstant(std::move(tensor));
  node.attributes.erase(std::string(moved.attribute));
}

void NameDType(const std::string& attribute, Node& node) {
  const auto* number = node.Find<int64_t>(attribute);
  if (number == nullptr) return;
  const absl::StatusOr<DType> dtype = DTypeFromOnnx(*number);
  if (dtype.ok()) {
    node.attributes[attribute] = std::string(ToString(*dtype));
  } else {
    node.defect = std::string(dtype.status().message());
  }
}

}  // namespace

void UpgradeOnnxNode(int64_t opset, Graph& graph, Node& node) {
  for (const MovedAttribute& moved : kMovedAttributes) {
    if (node.type.starts_with(moved.type_prefix)) MoveToInput(moved, graph, node);
  }
  if (node.type == "Cast") NameDType("to", node);
  if (node.type == "SequenceEmpty") NameDType("dtype", node);
  if ((node.type == "Softmax" || node.type == "LogSoftmax") && opset < 13) {
    node.attributes.emplace("axis", int64_t{1});
    node.attributes.emplace("stator.flatten", int64_t{1});
  }
  if (node.type == "Loop" && node.inputs.size() >= 2) {
    if (node.inputs[0] == nullptr) {
      node.inputs[0] = graph.AddConstant(Share(Tensor::Of<int64_t>(DType::kI64, {}, {INT64_MAX})));
    }
    if (node.inputs[1] == nullptr) {
      node.inputs[1] = graph.AddConstant(Share(Tensor::Of<uint8_t>(DType::kBool, {}, {1})));
    }
  }
}

}  // namespace stator
