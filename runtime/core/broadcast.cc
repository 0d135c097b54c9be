#include "runtime/core/broadcast.h"

#include <algorithm>

namespace stator {
namespace {

// The dimension `from_end` places before the last, as broadcasting aligns them.
Dim TrailingDim(const Shape& shape, int from_end) {
  return from_end < shape.rank() ? shape.dim(-1 - from_end) : 1;
}

Dim Broadcast(Dim a, Dim b) {
  if (a.Is(1)) return b;
  if (b.Is(1) || a.Is(b) || a.is_number()) return a;
  // Either of two symbols may stand for 1, so neither is the answer.
  return b.is_number() ? b : Dim::Unknown();
}

}  // namespace

absl::Status BroadcastWith(const Shape& other, Shape& shape) {
  if (FitsWithin(other, shape)) return absl::OkStatus();
  Shape result;
  for (int from_end = std::max(shape.rank(), other.rank()) - 1; from_end >= 0; --from_end) {
    const Dim a = TrailingDim(shape, from_end);
    const Dim b = TrailingDim(other, from_end);
    if (a.Contradicts(b) && !a.Is(1) && !b.Is(1)) {
      return Invalid("shapes ", shape, " and ", other, " do not broadcast");
    }
    result.Append(Broadcast(a, b));
  }
  shape = result;
  return absl::OkStatus();
}

bool LooksSmaller(const Shape& part, const Shape& whole) {
  if (!part.has_rank()) return false;
  for (int from_end = 0; from_end < whole.rank(); ++from_end) {
    if (TrailingDim(part, from_end).Is(1) && !TrailingDim(whole, from_end).Is(1)) return true;
  }
  return false;
}

std::array<int64_t, kMaxRank> BroadcastStrides(const Shape& from, const Shape& to) {
  std::array<int64_t, kMaxRank> strides = {};
  int64_t stride = 1;
  for (int from_end = 0; from_end < from.rank(); ++from_end) {
    const int64_t size = from[-1 - from_end];
    if (size != 1) strides[to.rank() - 1 - from_end] = stride;
    stride *= size;
  }
  return strides;
}

void BroadcastLayout(const Shape& from, const Shape& to, kernels::StridedLayout& layout) {
  layout.rank = 0;
  const int64_t* sizes = from.dims().data();
  const int rank = from.rank();
  int axis = rank - to.rank();  // Of `from`, which may lack the first.
  for (const int64_t size : to.dims()) {
    if (size != 1) {
      const bool repeats = axis < 0 || sizes[axis] == 1;
      int64_t stride = repeats ? 0 : 1;
      for (int inner = axis + 1; !repeats && inner < rank; ++inner) stride *= sizes[inner];
      layout.Append(size, stride);
    }
    ++axis;
  }
}

}  // namespace stator
