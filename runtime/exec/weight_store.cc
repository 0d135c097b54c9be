#include "runtime/exec/weight_store.h"

namespace stator {

absl::StatusOr<const void*> WeightStore::Upload(const Tensor& source) {
  const ValueView view = source.view();
  absl::Status uploaded;
  absl::StatusOr<const void*> stored = Store(source, "", view.bytes, [&](void* to) {
    uploaded = device_.Upload(view.data, to, view.bytes);
  });
  return uploaded.ok() ? stored : uploaded;
}

absl::StatusOr<const void*> WeightStore::Store(const Tensor& source, std::string format,
                                               size_t bytes, absl::FunctionRef<void(void*)> fill) {
  const void*& stored = stored_[{&source, std::move(format)}];
  if (stored == nullptr) {
    STATOR_ASSIGN_OR_RETURN(void* memory, Allocate(bytes));
    fill(memory);
    stored = memory;
    bytes_ += bytes;
  }
  return stored;
}

absl::StatusOr<void*> WeightStore::Allocate(size_t bytes) {
  // Weights share chunks where a buffer of their own would waste much of its last page: a small one
  // at first, and a huge one once the model is large enough to overrun the TLB.
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  const size_t own_buffer_bytes = bytes_ < kHugePageBytes ? size_t{64} << 10 : kHugePageBytes;
  if (bytes < own_buffer_bytes) return small_.Take(bytes);
  STATOR_ASSIGN_OR_RETURN(Buffer buffer, device_.Allocate(bytes));
  return large_.emplace_back(std::move(buffer)).data();
}

}  // namespace stator
