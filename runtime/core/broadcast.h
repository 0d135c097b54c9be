// NumPy's broadcasting, for shape rules and for kernels.
#pragma once

#include "kernels/common/movement.h"
#include "runtime/core/shape.h"

namespace stator {

// Widens `shape` to what it and `other` broadcast to. Both have a rank.
absl::Status BroadcastWith(const Shape& other, Shape& shape);

// Whether broadcasting surely leaves `whole` as it is. So it is for most operands, and finding
// that out costs a fraction of BroadcastWith().
inline bool FitsWithin(const Shape& part, const Shape& whole) {
  if (part.rank() > whole.rank()) return false;
  for (int axis = part.rank() - 1, other = whole.rank() - 1; axis >= 0; --axis, --other) {
    if (part[axis] != 1 && part[axis] != whole.dims()[other]) return false;
  }
  return true;
}

// For two dimensions that must be equal for the run to succeed: the one that says more.
inline Dim MoreKnown(Dim a, Dim b) { return b.is_number() || a.is_unknown() ? b : a; }

// Whether `part` may well be stretched to become `whole`, going by what is known at load.
bool LooksSmaller(const Shape& part, const Shape& whole);

// The strides at which to read `from` as if it had the shape `to`.
std::array<int64_t, kMaxRank> BroadcastStrides(const Shape& from, const Shape& to);
void BroadcastLayout(const Shape& from, const Shape& to, kernels::StridedLayout& layout);

}  // namespace stator
