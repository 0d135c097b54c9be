#pragma once

#include "runtime/core/broadcast.h"

namespace stator::ops {

// Grows `joined` by `piece` along `axis`. They must agree on every other axis.
inline absl::Status JoinShapes(const Shape& piece, int axis, Shape& joined) {
  bool fits = piece.rank() == joined.rank();
  bool is_alike = true;
  for (int i = 0; fits && i < joined.rank(); ++i) {
    if (i == axis || joined[i] == piece[i]) continue;
    fits = !joined.dim(i).Contradicts(piece.dim(i));
    is_alike = false;
  }
  if (!fits) return Invalid("shapes ", joined, " and ", piece, " must agree except on axis ", axis);
  for (int i = 0; !is_alike && i < joined.rank(); ++i) {
    if (i != axis) joined.Set(i, MoreKnown(joined.dim(i), piece.dim(i)));
  }
  joined.Set(axis, joined.dim(axis) + piece.dim(axis));
  return absl::OkStatus();
}

}  // namespace stator::ops
