#include "server/model/validator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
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

// Most names are too short to be worth a call to memcmp.
[[gnu::always_inline]] inline bool IsSameName(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto agree = [&](size_t first, size_t bytes) {
    return std::memcmp(a.data() + first, b.data() + first, bytes) == 0;
  };
  if (size < 4) return size == 0 || (agree(0, 1) && agree(size / 2, 1) && agree(size - 1, 1));
  if (size < 8) return agree(0, 4) && agree(size - 4, 4);
  for (size_t first = 0; first < size - 8; first += 8) {
    if (!agree(first, 8)) return false;
  }
  return agree(size - 8, 8);
}

// Finds specs by name, or else by alias, in time that does not grow with their number.
class NameIndex {
 public:
  // `slots` is only used for many specs, and is filled when the first is sought.
  NameIndex(const Specs& specs, std::vector<uint32_t>& slots) : specs_(specs), slots_(slots) {}

  // Returns the number of specs if there is none.
  size_t Find(std::string_view name, std::string TensorSpec::* naming) {
    constexpr size_t kFew = 16;
    if (specs_.size() <= kFew) return std::ranges::find(specs_, name, naming) - specs_.begin();
    if (!is_filled_) Fill();
    for (size_t slot = SlotOf(name); slots_[slot] != kFree; slot = Next(slot)) {
      if (specs_[slots_[slot]].*naming == name) return slots_[slot];
    }
    return specs_.size();
  }

 private:
  static constexpr uint32_t kFree = ~uint32_t{0};

  void Fill() {
    slots_.assign(std::bit_ceil(4 * specs_.size()), kFree);
    for (uint32_t index = 0; index < specs_.size(); ++index) {
      const TensorSpec& spec = specs_[index];
      Insert(spec.name, index);
      if (!spec.alias.empty()) Insert(spec.alias, index);
      if (!spec.exported_name.empty()) Insert(spec.exported_name, index);
    }
    is_filled_ = true;
  }

  void Insert(std::string_view name, uint32_t index) {
    size_t slot = SlotOf(name);
    while (slots_[slot] != kFree) slot = Next(slot);
    slots_[slot] = index;
  }

  size_t SlotOf(std::string_view name) const {
    return std::hash<std::string_view>()(name) & (slots_.size() - 1);
  }
  size_t Next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  const Specs& specs_;
  std::vector<uint32_t>& slots_;
  bool is_filled_ = false;
};

// For a small model these checks cost as much as a step. So they only name the flaw, and wording
// it is left to Explain().
enum class Flaw : uint8_t {
  kNone,
  kType,
  kRank,
  kDimension,
  kTooLarge,
  kElementCount,
  kByteCount,
  kBoolByte
};

// Kernels rely on a BOOL being 0 or 1, for instance when they cast or count.
bool IsBadBool(unsigned char byte) { return byte > 1; }

Flaw CheckData(const InputView& input, int64_t elements) {
  if (input.dtype == DType::kString) {
    if (input.element_count != elements) return Flaw::kElementCount;
  } else if (input.data.size() != elements * ElementSize(input.dtype)) {
    return input.element_count ? Flaw::kElementCount : Flaw::kByteCount;
  }
  const bool is_bad = input.dtype == DType::kBool && std::ranges::any_of(input.data, IsBadBool);
  return is_bad ? Flaw::kBoolByte : Flaw::kNone;
}

// Checks all but the data. Fills `value` and `elements` as far as the input is good.
[[gnu::always_inline]] inline Flaw AcceptShape(const TensorSpec& spec, const InputView& input,
                                               ValueView& value, int64_t& elements) {
  static constexpr auto kAnySizes = [] {
    std::array<int64_t, kMaxRank> sizes;
    sizes.fill(Dim::Unknown().bits());
    return sizes;
  }();
  if (input.dtype != spec.dtype) return Flaw::kType;
  const auto rank = std::ssize(input.shape);
  const int64_t* expected = spec.shape.dims().data();
  if (rank != spec.shape.rank()) [[unlikely]] {
    if (spec.shape.has_rank() || rank > kMaxRank) return Flaw::kRank;
    expected = kAnySizes.data();
  }
  value.shape.SetRank(static_cast<int>(rank));
  int64_t product = 1;  // Of the dimensions that are not zero, which is what Shape bounds.
  bool is_empty = false;
  const int64_t* dims = input.shape.data();
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t dim = dims[axis];
    if (dim <= 0) [[unlikely]] {
      if (dim < 0) return Flaw::kDimension;
      is_empty = true;
    } else if (__builtin_mul_overflow(product, dim, &product)) {
      return Flaw::kDimension;
    }
    value.shape.Set(axis, dim);
    if (dim == expected[axis]) continue;
    if (Dim(expected[axis]).is_number()) return Flaw::kDimension;
    if (!spec.maxima.empty() && dim > spec.maxima[axis]) return Flaw::kTooLarge;
  }
  if (product > kMaxElements) return Flaw::kDimension;
  elements = is_empty ? 0 : product;
  value.type = {spec.dtype};
  value.bytes = input.data.size();
  value.data = input.data.data();
  return Flaw::kNone;
}

Flaw Accept(const TensorSpec& spec, const InputView& input, ValueView& value) {
  int64_t elements = 0;
  const Flaw flaw = AcceptShape(spec, input, value, elements);
  return flaw != Flaw::kNone ? flaw : CheckData(input, elements);
}

absl::Status Explain(Flaw flaw, const TensorSpec& spec, const InputView& input) {
  if (flaw == Flaw::kType) {
    return Invalid("expected datatype ", spec.dtype, ", received ",
                   Quoted(input.datatype.empty() ? ToString(input.dtype) : input.datatype));
  }
  STATOR_ASSIGN_OR_RETURN(const Shape shape, Shape::Checked(input.shape));
  switch (flaw) {
    case Flaw::kRank:
      return Invalid("expected rank ", spec.shape.rank(), " (shape ", spec.shape,
                     "), received rank ", shape.rank(), " (shape ", shape, ")");
    case Flaw::kDimension:
      return Invalid("expected shape ", spec.shape, ", received ", shape);
    case Flaw::kTooLarge: {
      const auto axis = std::ranges::mismatch(input.shape, spec.maxima, std::less_equal()).in1 -
                        input.shape.begin();
      const std::string why = spec.WhyTooLong(shape);
      return Invalid("expected at most ", spec.maxima[axis], " along axis ", axis,
                     ", as exported, received ", shape, why.empty() ? "" : "; ", why);
    }
    case Flaw::kElementCount:
      return Invalid("expected ", shape.elements(), " elements for shape ", shape, ", received ",
                     input.element_count.value_or(0));
    case Flaw::kByteCount:
      return Invalid("expected ", shape.elements() * ElementSize(spec.dtype), " bytes for ",
                     spec.dtype, " ", shape, ", received ", input.data.size());
    default:
      return Invalid("expected BOOL bytes of 0 or 1, received ",
                     +static_cast<uint8_t>(*std::ranges::find_if(input.data, IsBadBool)));
  }
}

[[gnu::cold, gnu::noinline]] absl::Status BadInput(Flaw flaw, const TensorSpec& spec,
                                                   const InputView& input) {
  return Within(Cat("input ", Quoted(input.name)), Explain(flaw, spec, input));
}

[[gnu::cold, gnu::noinline]] absl::Status AcceptFewer(const Specs& specs, size_t given,
                                                      std::span<ValueView> values) {
  Specs missing;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!IsLeftOut(values[i])) continue;
    values[i] = specs[i].fallback != nullptr ? specs[i].fallback->view() : ValueView();
    if (!specs[i].is_optional) missing.push_back(specs[i]);
  }
  if (missing.empty()) return absl::OkStatus();
  return Invalid("missing input ", ListNames(missing), ": expected ", given + missing.size(),
                 " in all, received ", given);
}

// For a request whose first `accepted` inputs were the model's first.
[[gnu::noinline]] absl::Status AcceptByName(const Specs& specs, std::span<const InputView> inputs,
                                            size_t accepted, std::span<ValueView> values,
                                            std::vector<uint32_t>& slots) {
  // The undefined type marks an input that has not been seen yet.
  for (ValueView& value : values.subspan(accepted)) value.type = {};
  size_t index = accepted;
  auto naming = &TensorSpec::name;
  NameIndex names(specs, slots);
  for (const InputView& input : inputs.subspan(accepted)) {
    // Clients mostly keep some of the model's order, and one way of naming.
    if (index == specs.size() || !IsSameName(specs[index].*naming, input.name)) {
      index = names.Find(input.name, &TensorSpec::name);
      if (index == specs.size() && !input.name.empty()) {
        naming = &TensorSpec::alias;
        index = names.Find(input.name, naming);
        if (index == specs.size()) index = names.Find(input.name, &TensorSpec::exported_name);
      }
      if (index == specs.size()) {
        return Invalid("unknown input ", Quoted(input.name), "; expected ", ListNames(specs));
      }
    }
    if (!IsLeftOut(values[index])) return Invalid("input ", Quoted(input.name), " is given twice");
    if (const Flaw flaw = Accept(specs[index], input, values[index]); flaw != Flaw::kNone) {
      return BadInput(flaw, specs[index], input);
    }
    ++index;
  }
  return inputs.size() == specs.size() ? absl::OkStatus()
                                       : AcceptFewer(specs, inputs.size(), values);
}

// Inputs that come in the model's order need no search and cannot repeat, and for a type wider than
// a byte the right size says it all. Returns the first input that is not like that, or has a flaw.
[[gnu::noinline]] const InputView* AcceptInOrder(const TensorSpec* spec, const InputView* input,
                                                 const InputView* end, ValueView* value) {
  for (; input != end; ++input, ++spec, ++value) {
    int64_t elements = 0;
    if (!IsSameName(spec->name, input->name) ||
        AcceptShape(*spec, *input, *value, elements) != Flaw::kNone) {
      break;
    }
    const size_t size = ElementSize(input->dtype);
    if (size <= 1 || input->data.size() != elements * size) break;
  }
  return input;
}

absl::Status AcceptInputs(const Specs& specs, std::span<const InputView> inputs,
                          std::vector<ValueView>& values, std::vector<uint32_t>& slots) {
  values.resize(specs.size());
  const InputView* next = inputs.data();
  if (inputs.size() == specs.size()) {
    const InputView* end = next + inputs.size();
    next = AcceptInOrder(specs.data(), next, end, values.data());
    if (next == end) return absl::OkStatus();
  }
  return AcceptByName(specs, inputs, next - inputs.data(), values, slots);
}

[[gnu::noinline]] absl::Status AcceptOutputs(const Specs& specs,
                                             std::span<const std::string_view> names,
                                             std::vector<int>& indices,
                                             std::vector<uint32_t>& slots,
                                             std::vector<bool>& is_wanted) {
  indices.clear();
  is_wanted.assign(specs.size(), false);
  NameIndex by_name(specs, slots);
  for (const std::string_view name : names) {
    const auto index = static_cast<int>(by_name.Find(name, &TensorSpec::name));
    if (index == std::ssize(specs)) {
      return Invalid("unknown output ", Quoted(name), "; expected ", ListNames(specs));
    }
    if (is_wanted[index]) {
      return Invalid("output ", Quoted(name), " is requested twice");
    }
    is_wanted[index] = true;
    indices.push_back(index);
  }
  return absl::OkStatus();
}

absl::Status CheckBatch(const Specs& specs, std::span<const ValueView> inputs, int64_t max_rows) {
  const size_t first = std::ranges::find_if_not(inputs, IsLeftOut) - inputs.begin();
  for (size_t i = first; i < inputs.size(); ++i) {
    if (IsLeftOut(inputs[i])) continue;
    const int64_t rows = inputs[i].shape[0];
    if (rows > max_rows) {
      return Invalid("input ", Quoted(specs[i].name), ": expected a batch of at most ", max_rows,
                     " (max_batch_size), received ", rows);
    }
    if (rows != inputs[first].shape[0]) {
      return Invalid("input ", Quoted(specs[i].name), ": expected a batch of ",
                     inputs[first].shape[0], " like input ", Quoted(specs[first].name),
                     ", received ", rows);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ValidRequest> ValidRequest::Validate(const Signature& signature,
                                                    const RequestView& request,
                                                    RequestStorage& storage) {
  STATOR_RETURN_IF_ERROR(
      AcceptInputs(signature.inputs, request.inputs, storage.inputs_, storage.name_slots_));
  if (request.outputs.empty()) {
    storage.outputs_.resize(signature.outputs.size());
    std::iota(storage.outputs_.begin(), storage.outputs_.end(), 0);
  } else {
    STATOR_RETURN_IF_ERROR(AcceptOutputs(signature.outputs, request.outputs, storage.outputs_,
                                         storage.name_slots_, storage.is_wanted_));
  }
  if (!signature.guards.empty()) {
    STATOR_RETURN_IF_ERROR(CheckGuards(signature.guards, storage.inputs_));
  }
  storage.interface_ = nullptr;
  size_t bytes = 0;
  for (const ValueView& input : storage.inputs_) bytes += input.bytes;
  return ValidRequest(storage, std::max(bytes, request.message_bytes));
}

absl::StatusOr<ValidRequest> ValidRequest::Validate(const ModelInterface& interface,
                                                    const RequestView& request,
                                                    RequestStorage& storage) {
  STATOR_ASSIGN_OR_RETURN(const ValidRequest valid,
                          Validate(interface.signature, request, storage));
  if (interface.max_batch_size != 0) {
    STATOR_RETURN_IF_ERROR(
        CheckBatch(interface.signature.inputs, storage.inputs_, interface.max_batch_size));
  }
  interface.ReshapeInputs(storage.inputs_);
  storage.interface_ = &interface;
  if (!interface.guards.empty()) {
    STATOR_RETURN_IF_ERROR(CheckGuards(interface.guards, storage.inputs_));
  }
  return valid;
}

}  // namespace stator
