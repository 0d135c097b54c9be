#include "runtime/core/shape.h"

#include "absl/strings/str_join.h"

namespace stator {

Shape Shape::Filled(int rank, Dim dim) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.Append(dim);
  return shape;
}

absl::StatusOr<Shape> Shape::Checked(std::span<const int64_t> dims) {
  STATOR_RETURN_IF_ERROR(CheckRank(std::ssize(dims)));
  Shape shape;
  for (const int64_t dim : dims) {
    if (dim < 0) return Invalid("shape [", absl::StrJoin(dims, ", "), "] has a negative dimension");
    shape.Append(dim);
  }
  if (!shape.IsValid()) return Invalid("shape ", shape, " overflows: the limit is 2^48 elements");
  return shape;
}

Shape Shape::Slice(int begin, int end) const {
  Shape part;
  for (int axis = begin; axis < end; ++axis) part.Append(dims_[axis]);
  return part;
}

std::array<int64_t, kMaxRank> Shape::Strides() const {
  std::array<int64_t, kMaxRank> strides = {};
  int64_t stride = 1;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= dims_[axis];
  }
  return strides;
}

bool Shape::IsValidAndEmpty() const {
  int64_t product = 1;
  for (const int64_t dim : dims()) {
    // Symbolic forms are negative too.
    if (dim < 0 || (dim > 0 && __builtin_mul_overflow(product, dim, &product))) return false;
  }
  return product <= kMaxElements;
}

Dim Shape::SymbolicProduct(int begin, int end) const {
  Dim product = 1;
  for (int axis = begin; axis < end; ++axis) product = product * dims_[axis];
  return product;
}

std::string ToString(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  const auto format = [](std::string* text, Dim dim) { *text += ToString(dim); };
  return Cat("[", absl::StrJoin(shape.dims(), ", ", format), "]");
}

absl::Status CheckRank(int64_t rank) {
  if (rank <= kMaxRank) return absl::OkStatus();
  return Invalid("rank ", rank, " is above the limit of ", kMaxRank);
}

absl::Status BadAxis(int64_t axis, int rank) {
  return Invalid("axis ", axis, " is outside rank ", rank);
}

}  // namespace stator
