#pragma once

#include <array>
#include <cassert>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "kernels/common/movement.h"
#include "runtime/core/dim.h"
#include "runtime/core/status.h"

namespace stator {

using kernels::kMaxRank;

// Bounds the product of a shape's non-zero dimensions, so that no stride or byte count overflows.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Up to kMaxRank dimensions, held inline. At load a dimension may be symbolic and the rank unknown;
// from bind on, all are numbers.
class Shape {
 public:
  // A scalar.
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) {
    for (const Dim dim : dims) Append(dim);
  }

  static Shape UnknownRank() {
    Shape shape;
    shape.ForgetRank();
    return shape;
  }
  static Shape Filled(int rank, Dim dim);
  // For dimensions from outside: checks the rank, the signs and the size.
  static absl::StatusOr<Shape> Checked(std::span<const int64_t> dims);

  bool has_rank() const { return rank_ >= 0; }
  int rank() const { return rank_; }

  // A negative axis counts from the end.
  Dim dim(int axis) const { return dims_[Index(axis)]; }
  // The same, for a dimension that is known to be a number.
  int64_t operator[](int axis) const { return dims_[Index(axis)]; }
  std::span<const int64_t> dims() const { return {dims_.data(), has_rank() ? size_t(rank_) : 0}; }

  void Set(int axis, Dim dim) { dims_[Index(axis)] = dim.bits(); }
  // The caller has checked that the rank stays within kMaxRank.
  void Append(Dim dim) {
    assert(rank_ >= 0 && rank_ < kMaxRank);
    dims_[rank_++] = dim.bits();
  }

  // Keeps the leading dimensions. The caller sets any that this adds.
  void SetRank(int rank) {
    assert(rank >= 0 && rank <= kMaxRank);
    rank_ = rank;
  }
  void ForgetRank() { rank_ = -1; }

  // The axes [begin, end).
  Shape Slice(int begin, int end) const;
  Dim Product(int begin, int end) const {
    int64_t product = 1;
    for (int axis = begin; axis < end; ++axis) {
      if (dims_[axis] < 0 || __builtin_mul_overflow(product, dims_[axis], &product)) [[unlikely]] {
        return SymbolicProduct(begin, end);
      }
    }
    return product;
  }
  Dim Count() const { return has_rank() ? Product(0, rank_) : Dim::Unknown(); }

  // These three need a valid shape.
  int64_t elements() const { return Product(0, rank_).bits(); }
  std::array<int64_t, kMaxRank> Strides() const;
  kernels::AxisSplit SplitAt(int axis) const {
    return {Product(0, axis).bits(), dims_[axis], Product(axis + 1, rank_).bits()};
  }

  // Whether all dimensions are numbers, none negative, within kMaxElements.
  bool IsValid() const { return ValidElements() >= 0; }
  // The number of elements, or -1 if the shape is not valid.
  int64_t ValidElements() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] <= 0 || __builtin_mul_overflow(product, dims_[axis], &product)) [[unlikely]] {
        return IsValidAndEmpty() ? 0 : -1;
      }
    }
    return has_rank() && product <= kMaxElements ? product : -1;
  }

  // True only if the two are equal whatever the symbols stand for.
  bool Is(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (!Dim(dims_[axis]).Is(other.dims_[axis])) return false;
    }
    return has_rank();
  }

  // The same for a valid shape, at less cost: every request compares each of its inputs'.
  bool Equals(const Shape& valid) const {
    if (rank_ != valid.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] != valid.dims_[axis]) return false;
    }
    return true;
  }

 private:
  [[gnu::cold, gnu::pure]] Dim SymbolicProduct(int begin, int end) const;
  // For a shape with a dimension that is not positive, or whose product overflows.
  [[gnu::pure]] bool IsValidAndEmpty() const;

  int Index(int axis) const {
    assert(axis >= -rank_ && axis < rank_);
    return axis < 0 ? axis + rank_ : axis;
  }

  int rank_ = 0;
  std::array<int64_t, kMaxRank> dims_ = {};
};

// Such as "[2, ?, 384]", or "[...]" for an unknown rank.
std::string ToString(const Shape& shape);

absl::Status CheckRank(int64_t rank);
[[gnu::cold]] absl::Status BadAxis(int64_t axis, int rank);

// Makes a negative axis count from the end, and checks it.
inline absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return BadAxis(axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace stator
