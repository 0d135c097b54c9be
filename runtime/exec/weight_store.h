#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/core/tensor.h"
#include "runtime/device/chunk_pool.h"

namespace stator {

// A module's own copy of its constants on its device. Filled during load, by one thread.
class WeightStore {
 public:
  explicit WeightStore(Device& device) : device_(device), small_(device) {}

  absl::StatusOr<const void*> Upload(const Tensor& source);

  // Stores the `bytes` that `fill` writes, once for each `source` and `format`. Sources are told
  // apart by address, so all must stay alive until the last call. `fill` gets the device's address.
  absl::StatusOr<const void*> Store(const Tensor& source, std::string format, size_t bytes,
                                    absl::FunctionRef<void(void*)> fill);

  size_t bytes() const { return bytes_; }

 private:
  absl::StatusOr<void*> Allocate(size_t bytes);

  Device& device_;
  ChunkPool small_;
  std::vector<Buffer> large_;
  std::map<std::pair<const Tensor*, std::string>, const void*> stored_;
  size_t bytes_ = 0;
};

}  // namespace stator
