#pragma once

#include <cstdint>

namespace stator::testing {

// How often this process has asked for memory so far: from the heap, from the system through mmap,
// or from TBB's allocator. Linking this replaces those functions with ones that count.
int64_t AllocationCount();

}  // namespace stator::testing
