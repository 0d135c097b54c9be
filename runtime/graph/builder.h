#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/graph/graph.h"

namespace stator {

// Emits the nodes that take the place of one node, just before it and under its name. Each is
// analysed at once, so the value that comes back has its type and shape, or is a constant.
class Builder {
 public:
  using Analyze = absl::FunctionRef<void(Graph::Position)>;

  Builder(Graph& graph, Graph::Position original, Analyze analyze)
      : graph_(graph), original_(original), analyze_(analyze), name_(original->name) {}

  Value* Emit(std::string type, std::vector<Value*> inputs, Attributes attributes = {});
  // Emits a node like `model`, under that node's name, with other inputs or attributes.
  Value* Reissue(const Node& model, std::vector<Value*> inputs, Attributes attributes);

  Value* Constant(Tensor tensor) { return graph_.AddConstant(Share(std::move(tensor))); }
  Value* IntList(const Ints& values);
  // A scalar of `dtype`, which is an integer type, FP32 or FP64.
  Value* Scalar(double value, DType dtype = DType::kF32);

  Value* Transpose(Value* input, Ints permutation);

 private:
  Value* Insert(Node node);

  Graph& graph_;
  Graph::Position original_;
  Analyze analyze_;
  std::string name_;
};

}  // namespace stator
