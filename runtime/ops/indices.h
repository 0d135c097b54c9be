// Reading the indices that a request supplies. Each is checked, and a bad one fails only that
// request.
#pragma once

#include "kernels/common/movement.h"
#include "runtime/core/status.h"

namespace stator::ops {

using kernels::ResolveIndex;

inline absl::Status BadIndex(int64_t index, int64_t length) {
  return Invalid("index ", index, " is outside an axis of size ", length);
}

// `wide` indices are INT64, and the others INT32.
inline int64_t IndexAt(const void* indices, bool wide, int64_t i) {
  return wide ? static_cast<const int64_t*>(indices)[i] : static_cast<const int32_t*>(indices)[i];
}

}  // namespace stator::ops
