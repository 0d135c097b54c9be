#include "server/scheduler/validator.h"

#include <algorithm>
#include <numeric>

namespace stator {
namespace {

using Specs = std::vector<TensorSpec>;

std::string ListNames(const Specs& specs) {
  constexpr size_t kMaxListed = 8;
  std::string names = specs.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(specs.size(), kMaxListed); ++i) {
    names += Cat(i == 0 ? "" : ", ", Quoted(specs[i].name));
  }
  if (specs.size() > kMaxListed) names += Cat(" and ", specs.size() - kMaxListed, " more");
  return names;
}

// Returns specs.size() if there is none. Clients mostly keep the model's order, hence `guess`.
size_t IndexOf(const Specs& specs, std::string_view name, size_t guess) {
  if (guess < specs.size() && specs[guess].name == name) return guess;
  return std::ranges::find(specs, name, &TensorSpec::name) - specs.begin();
}

// Fills `shape` and returns its number of elements, or -1 if `dims` will not do. This is one pass
// for the good case; ExplainShape() takes the time to say what was wrong.
int64_t AcceptShape(const Shape& expected, std::span<const int64_t> dims, Shape& shape) {
  const bool has_rank = expected.has_rank();
  if (has_rank ? std::ssize(dims) != expected.rank() : std::ssize(dims) > kMaxRank) return -1;
  shape = Shape();
  int64_t product = 1;  // Of the dimensions that are not zero, which is what Shape bounds.
  bool empty = false;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const int64_t dim = dims[axis];
    if (dim < 0 || (has_rank && expected.dim(axis).Contradicts(dim))) return -1;
    if (dim == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, dim, &product)) {
      return -1;
    }
    shape.Append(dim);
  }
  if (product > kMaxElements) return -1;
  return empty ? 0 : product;
}

[[gnu::cold]] absl::Status ExplainShape(const Shape& expected, std::span<const int64_t> dims) {
  STATOR_ASSIGN_OR_RETURN(const Shape shape, Shape::Checked(dims));
  if (shape.rank() != expected.rank()) {
    return Invalid("expected rank ", expected.rank(), " (shape ", expected, "), received rank ",
                   shape.rank(), " (shape ", shape, ")");
  }
  return Invalid("expected shape ", expected, ", received ", shape);
}

absl::Status AcceptInput(const TensorSpec& spec, const InputView& input, ValueView& value) {
  if (input.datatype != ToString(spec.dtype)) {
    return Invalid("expected datatype ", spec.dtype, ", received ", Quoted(input.datatype));
  }
  const int64_t elements = AcceptShape(spec.shape, input.shape, value.shape);
  if (elements < 0) return ExplainShape(spec.shape, input.shape);
  const bool is_string = spec.dtype == DType::kString;
  if ((is_string || input.element_count) && input.element_count.value_or(0) != elements) {
    return Invalid("expected ", elements, " elements for shape ", value.shape, ", received ",
                   input.element_count.value_or(0));
  }
  const size_t bytes = static_cast<size_t>(elements) * ElementSize(spec.dtype);
  if (!is_string && input.data.size() != bytes) {
    return Invalid("expected ", bytes, " bytes for ", spec.dtype, " ", value.shape, ", received ",
                   input.data.size());
  }
  if (spec.dtype == DType::kBool) {
    // Kernels rely on it, for instance when they cast or count.
    for (const char byte : input.data) {
      const int number = static_cast<unsigned char>(byte);
      if (number > 1) return Invalid("expected BOOL bytes of 0 or 1, received ", number);
    }
  }
  value.type = {spec.dtype};
  value.bytes = input.data.size();
  value.data = input.data.data();
  return absl::OkStatus();
}

absl::Status AcceptInputs(const Specs& specs, std::span<const InputView> inputs,
                          std::vector<ValueView>& values) {
  // The undefined type marks an input that has not been seen yet.
  values.resize(specs.size());
  for (ValueView& value : values) value.type = {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputView& input = inputs[i];
    const size_t index = IndexOf(specs, input.name, i);
    if (index == specs.size()) {
      return Invalid("unknown input ", Quoted(input.name), "; expected ", ListNames(specs));
    }
    if (values[index].type != Type())
      return Invalid("input ", Quoted(input.name), " is given twice");
    if (const absl::Status status = AcceptInput(specs[index], input, values[index]); !status.ok()) {
      return Within(Cat("input ", Quoted(input.name)), status);
    }
  }
  if (inputs.size() == specs.size()) return absl::OkStatus();
  Specs missing;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (values[i].type == Type()) missing.push_back(specs[i]);
  }
  return Invalid("missing input ", ListNames(missing), ": expected ", specs.size(),
                 " in all, received ", inputs.size());
}

absl::Status AcceptOutputs(const Specs& specs, std::span<const std::string_view> names,
                           std::vector<int>& indices) {
  if (names.empty()) {
    indices.resize(specs.size());
    std::iota(indices.begin(), indices.end(), 0);
    return absl::OkStatus();
  }
  indices.clear();
  for (const std::string_view name : names) {
    const auto index = static_cast<int>(IndexOf(specs, name, indices.size()));
    if (index == std::ssize(specs)) {
      return Invalid("unknown output ", Quoted(name), "; expected ", ListNames(specs));
    }
    if (std::ranges::find(indices, index) != indices.end()) {
      return Invalid("output ", Quoted(name), " is requested twice");
    }
    indices.push_back(index);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ValidRequest> ValidRequest::Validate(const Signature& signature,
                                                    const RequestView& request,
                                                    RequestStorage& storage) {
  STATOR_RETURN_IF_ERROR(AcceptInputs(signature.inputs, request.inputs, storage.inputs_));
  STATOR_RETURN_IF_ERROR(AcceptOutputs(signature.outputs, request.outputs, storage.outputs_));
  size_t bytes = 0;
  for (const ValueView& input : storage.inputs_) bytes += input.bytes;
  return ValidRequest(storage, std::max(bytes, request.message_bytes));
}

}  // namespace stator
