#include "runtime/graph/term.h"

#include "runtime/graph/builder.h"

namespace stator {

Term Term::Apply(std::string type, std::vector<Value*> others, Attributes attributes) const {
  others.insert(others.begin(), value_);
  return builder_->Emit(std::move(type), std::move(others), std::move(attributes));
}

Term Term::Like(double number) const { return builder_->Scalar(number, dtype()); }

Term Term::Cast(DType dtype) const {
  // An undefined type comes from a node that has been refused already.
  if (dtype == DType::kUndefined) return *this;
  return Apply("Cast", {}, {{"to", std::string(ToString(dtype))}});
}

Term Term::Sizes(int64_t begin, int64_t end) const {
  return Apply("Shape", {}, {{"start", begin}, {"end", end}});
}

Term Term::Count(int64_t begin, int64_t end) const {
  return Sizes(begin, end).Reduce("ReduceProd", {0});
}

Term Term::Iota() const { return Like(0).Apply("Range", {value_, Like(1)}); }

Term Term::Reshape(const std::vector<Extent>& sizes) const {
  return Apply("Reshape", {builder_->List(sizes)}, {{"allowzero", int64_t{1}}});
}

Term Term::Expand(const std::vector<Extent>& sizes) const {
  return Apply("Expand", {builder_->List(sizes)});
}

Term Term::Unsqueeze(const Ints& axes) const {
  return axes.empty() ? *this : Apply("Unsqueeze", {builder_->IntList(axes)});
}

Term Term::Squeeze(const Ints& axes) const {
  return axes.empty() ? *this : Apply("Squeeze", {builder_->IntList(axes)});
}

Term Term::Transpose(Ints permutation) const {
  return builder_->Transpose(value_, std::move(permutation));
}

Term Term::Slice(int64_t axis, const Extent& begin, const Extent& end, int64_t step) const {
  return Apply("Slice", {builder_->List({begin}), builder_->List({end}), builder_->IntList({axis}),
                         builder_->IntList({step})});
}

Term Term::Gather(int64_t axis, Value* indices) const {
  return Apply("Gather", {indices}, {{"axis", axis}});
}

Term Term::At(int64_t axis, int64_t index) const {
  return Gather(axis, builder_->Scalar(static_cast<double>(index), DType::kI64));
}

Term Term::Concat(int64_t axis, std::vector<Value*> others) const {
  return others.empty() ? *this : Apply("Concat", std::move(others), {{"axis", axis}});
}

Term Term::Reduce(std::string type, const Ints& axes, bool keep_dims) const {
  return Apply(std::move(type), {builder_->IntList(axes)},
               {{"keepdims", int64_t{keep_dims}}, {"noop_with_empty_axes", int64_t{1}}});
}

}  // namespace stator
