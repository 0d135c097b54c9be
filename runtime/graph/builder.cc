#include "runtime/graph/builder.h"

#include "kernels/common/arithmetic.h"

namespace stator {

Value* Builder::Emit(std::string type, std::vector<Value*> inputs, Attributes attributes) {
  return Insert({.name = name_,
                 .type = std::move(type),
                 .source_type = original_->source_type,
                 .attributes = std::move(attributes),
                 .inputs = std::move(inputs)});
}

Value* Builder::Reissue(const Node& model, std::vector<Value*> inputs, Attributes attributes) {
  return Insert({.name = model.name,
                 .type = model.type,
                 .source_type = model.source_type,
                 .attributes = std::move(attributes),
                 .inputs = std::move(inputs)});
}

Value* Builder::Insert(Node node) {
  Value* output = graph_.AddValue(node.name);
  node.outputs = {output};
  analyze_(graph_.Insert(original_, std::move(node)));
  while (output->replacement != nullptr) output = output->replacement;
  return output;
}

Value* Builder::IntList(const Ints& values) {
  return Constant(Tensor::Of(DType::kI64, {std::ssize(values)}, values));
}

Value* Builder::Scalar(double value, DType dtype) {
  Value* scalar = kernels::VisitNumeric(dtype, [&]<class T>(T) {
    return Constant(Tensor::Of<T>(dtype, {}, {kernels::Convert<T>(value)}));
  });
  // With any other type, the node that uses the scalar is refused.
  return scalar != nullptr ? scalar : Scalar(value);
}

Value* Builder::Transpose(Value* input, Ints permutation) {
  return Emit("Transpose", {input}, {{"perm", std::move(permutation)}});
}

}  // namespace stator
