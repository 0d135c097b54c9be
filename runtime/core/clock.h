#pragma once

#include <chrono>
#include <cstdint>

namespace stator {

// Monotonic time in nanoseconds. Profiles, deadlines and metrics all use this one clock.
inline int64_t NowNanos() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace stator
