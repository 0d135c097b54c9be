#pragma once

#include <cstdint>
#include <ctime>

namespace stator {

// Monotonic time in nanoseconds. Profiles, deadlines and metrics all use this one clock.
inline int64_t NowNanos() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);  // What steady_clock reads, less a call into libstdc++.
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace stator
