// NumPy's .npz: a zip archive with one .npy (npy.h) for each tensor.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/core/tensor.h"

namespace stator {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

using NamedTensors = std::vector<NamedTensor>;

// Reads what numpy.savez and numpy.savez_compressed write. Trusts nothing in the file; an error
// names it and the entry.
absl::StatusOr<NamedTensors> ReadNpz(const std::filesystem::path& file);

// Replaces `file` only once all of it has been written.
absl::Status WriteNpz(const std::filesystem::path& file, const NamedTensors& tensors);

}  // namespace stator
