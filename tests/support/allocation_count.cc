#include "tests/support/allocation_count.h"

#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstddef>

#ifdef STATOR_SANITIZED
#include <sanitizer/allocator_interface.h>
#endif

namespace {

std::atomic<int64_t> count = 0;

// Counts, then calls the function that the one named `symbol` hides.
template <class... Arguments>
void* CountAndForward(const char* symbol, Arguments... arguments) {
  ++count;
  return reinterpret_cast<void* (*)(Arguments...)>(dlsym(RTLD_NEXT, symbol))(arguments...);
}

}  // namespace

// NOLINTBEGIN: the names are the libraries'.
namespace tbb::detail::r1 {
void* allocate_memory(size_t bytes) {
  return CountAndForward("_ZN3tbb6detail2r115allocate_memoryEm", bytes);
}
void* cache_aligned_allocate(size_t bytes) {
  return CountAndForward("_ZN3tbb6detail2r122cache_aligned_allocateEm", bytes);
}
}  // namespace tbb::detail::r1

extern "C" {
#ifdef STATOR_SANITIZED
// A sanitizer owns malloc and mmap, and reports allocations here.
void __sanitizer_malloc_hook(const volatile void* /*address*/, size_t /*bytes*/) { ++count; }
#else
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t elements, size_t bytes);
void* __libc_realloc(void* address, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return ++count, __libc_malloc(bytes); }
void* calloc(size_t elements, size_t bytes) noexcept {
  return ++count, __libc_calloc(elements, bytes);
}
void* realloc(void* address, size_t bytes) noexcept {
  return ++count, __libc_realloc(address, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++count, __libc_memalign(alignment, bytes);
}
int posix_memalign(void** address, size_t alignment, size_t bytes) noexcept {
  *address = aligned_alloc(alignment, bytes);
  return *address != nullptr ? 0 : ENOMEM;
}
void* mmap(void* address, size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  return CountAndForward("mmap", address, bytes, protection, flags, file, offset);
}
#endif
}
// NOLINTEND

int64_t stator::testing::AllocationCount() { return count; }
