#pragma once

#include "runtime/device/device.h"

namespace stator {

// All that one runtime and the runtimes of its subgraphs hold on a device, under one limit. Not
// thread-safe.
class RequestMemory final : public Allocator {
 public:
  RequestMemory(Device& device, size_t limit) : device_(device), limit_(limit) {}

  Device& device() const { return device_; }
  size_t limit() const { return limit_; }
  size_t held() const { return held_; }

  absl::Status OverLimit(size_t needed) const {
    return absl::ResourceExhaustedError(Cat("the request needs at least ", needed,
                                            " bytes of working memory, and the limit is ", limit_,
                                            " (--max-request-memory)"));
  }

  absl::StatusOr<void*> Acquire(size_t bytes) override {
    if (bytes > limit_ - held_) return OverLimit(held_ + bytes);
    STATOR_ASSIGN_OR_RETURN(void* data, device_.Acquire(bytes));
    held_ += bytes;
    return data;
  }

  void Release(void* data, size_t bytes) override {
    device_.Release(data, bytes);
    held_ -= bytes;
  }

 private:
  Device& device_;
  size_t limit_;
  size_t held_ = 0;
};

}  // namespace stator
