#pragma once

#include "runtime/device/device.h"

namespace stator {

// All that one runtime and the runtimes of its subgraphs hold on a device, under one limit. Not
// thread-safe.
class RequestMemory final : public Allocator {
 public:
  // `source` gives the device's memory, if the device is not to be asked itself.
  RequestMemory(Device& device, size_t limit, Allocator* source = nullptr)
      : device_(device), source_(source != nullptr ? *source : device), limit_(limit) {
    alignment_ = device.alignment();
  }

  Device& device() const { return device_; }
  size_t limit() const { return limit_; }
  size_t held() const { return held_; }

  [[gnu::cold, gnu::noinline]] absl::Status OverLimit(size_t needed) const {
    return absl::ResourceExhaustedError(Cat("the request needs at least ", needed,
                                            " bytes of working memory, and the limit is ", limit_,
                                            " (--max-request-memory)"));
  }

  absl::StatusOr<void*> Acquire(size_t bytes) override {
    if (bytes > limit_ - held_) return OverLimit(held_ + bytes);
    STATOR_ASSIGN_OR_RETURN(void* data, source_.Acquire(bytes));
    held_ += bytes;
    return data;
  }

  void Release(void* data, size_t bytes) override {
    source_.Release(data, bytes);
    held_ -= bytes;
  }

 private:
  Device& device_;
  Allocator& source_;
  size_t limit_;
  size_t held_ = 0;
};

}  // namespace stator
