#pragma once

#include <cstdint>

#include "kernels/common/arithmetic.h"

namespace stator::kernels {

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };

// The position within [0, length) that `position`, which lies outside, repeats.
constexpr int64_t RepeatedPosition(PadMode mode, int64_t position, int64_t length) {
  const int64_t last = length - 1;
  if (mode == PadMode::kEdge || last == 0) return position < 0 ? 0 : last;
  if (mode == PadMode::kWrap) return Modulo(position, length);
  const int64_t phase = Modulo(position, 2 * last);
  return phase <= last ? phase : 2 * last - phase;
}

}  // namespace stator::kernels
