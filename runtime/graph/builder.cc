#include "runtime/graph/builder.h"

#include "kernels/common/arithmetic.h"

namespace stator {

Term Builder::Emit(std::string type, std::vector<Value*> inputs, Attributes attributes) {
  return EmitMany(1, std::move(type), std::move(inputs), std::move(attributes)).front();
}

std::vector<Term> Builder::EmitMany(size_t outputs, std::string type, std::vector<Value*> inputs,
                                    Attributes attributes) {
  return Insert({.name = original_->name,
                 .type = std::move(type),
                 .source_type = original_->source_type,
                 .attributes = std::move(attributes),
                 .inputs = std::move(inputs)},
                outputs);
}

Term Builder::Reissue(const Node& model, std::vector<Value*> inputs, Attributes attributes) {
  return Insert({.name = model.name,
                 .type = model.type,
                 .source_type = model.source_type,
                 .attributes = std::move(attributes),
                 .inputs = std::move(inputs)},
                1)
      .front();
}

std::vector<Term> Builder::Insert(Node node, size_t outputs) {
  std::vector<Term> results;
  for (size_t i = 0; i < outputs; ++i) {
    results.push_back(Of(node.outputs.emplace_back(graph_.AddValue(node.name))));
    results.back()->is_awaited = true;
  }
  analyze_(graph_.Insert(original_, std::move(node)));
  for (Term& result : results) {
    result->is_awaited = false;
    while (result->replacement != nullptr) result = Of(result->replacement);
  }
  return results;
}

Term Builder::IntList(const Ints& values) {
  return Constant(Tensor::Of(DType::kI64, {std::ssize(values)}, values));
}

Term Builder::List(const std::vector<Extent>& parts) {
  std::vector<Value*> vectors;
  vectors.reserve(parts.size());
  for (const Extent& part : parts) {
    vectors.push_back(part.vector_ != nullptr ? part.vector_ : IntList({part.number_}));
  }
  if (vectors.size() < 2) return vectors.empty() ? IntList({}) : Of(vectors.front());
  return Emit("Concat", std::move(vectors), {{"axis", int64_t{0}}});
}

Term Builder::Scalar(double value, DType dtype) {
  if (dtype == DType::kBool) return Constant(Tensor::Of<uint8_t>(dtype, {}, {value != 0}));
  Value* scalar = kernels::VisitNumeric(dtype, [&]<class T>(T) -> Value* {
    return Constant(Tensor::Of<T>(dtype, {}, {kernels::Convert<T>(value)}));
  });
  // With any other type, the node that uses the scalar is refused.
  return scalar != nullptr ? Of(scalar) : Scalar(value);
}

Term Builder::Transpose(Value* input, Ints permutation) {
  return Emit("Transpose", {input}, {{"perm", std::move(permutation)}});
}

Value* Builder::provided(size_t output) const {
  const auto found = provided_.find(output);
  return found != provided_.end() ? found->second : nullptr;
}

}  // namespace stator
