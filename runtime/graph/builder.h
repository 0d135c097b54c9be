#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/term.h"

namespace stator {

// Emits the nodes that take the place of one node, just before it and under its name. Each is
// analysed at once, so the value that comes back has its type and shape, or is a constant.
class Builder {
 public:
  using Analyze = absl::FunctionRef<void(Graph::Position)>;

  Builder(Graph& graph, Graph::Position original, Analyze analyze)
      : graph_(graph), original_(original), analyze_(analyze) {}

  // Of the node that is replaced.
  Term Input(size_t i) { return {*this, original_->input(i)}; }
  Term Of(Value* value) { return {*this, value}; }

  Term Emit(std::string type, std::vector<Value*> inputs, Attributes attributes = {});
  std::vector<Term> EmitMany(size_t outputs, std::string type, std::vector<Value*> inputs,
                             Attributes attributes = {});
  // Emits a node like `model`, under that node's name, with other inputs or attributes.
  Term Reissue(const Node& model, std::vector<Value*> inputs, Attributes attributes);

  Term Constant(Tensor tensor) { return Constant(Share(std::move(tensor))); }
  Term Constant(SharedTensor tensor) { return Of(graph_.AddConstant(std::move(tensor))); }
  Term IntList(const Ints& values);
  // The parts, joined into one INT64 vector.
  Term List(const std::vector<Extent>& parts);
  // A scalar of `dtype`, which is BOOL, an integer type, FP32 or FP64.
  Term Scalar(double value, DType dtype = DType::kF32);

  Term Transpose(Value* input, Ints permutation);

  // A lowering returns the value for the node's first output, and names any others here.
  void Provide(size_t output, Value* value) { provided_[output] = value; }
  // Null if there is none.
  Value* provided(size_t output) const;

 private:
  std::vector<Term> Insert(Node node, size_t outputs);

  Graph& graph_;
  Graph::Position original_;
  Analyze analyze_;
  std::map<size_t, Value*> provided_;
};

}  // namespace stator
