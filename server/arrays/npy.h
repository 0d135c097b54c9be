// NumPy's .npy, which holds one array.
#pragma once

#include <string>

#include "runtime/core/tensor.h"

namespace stator {

// Takes versions 1 to 3, either byte order, C or Fortran order, and S and U strings, the latter
// becoming UTF-8. Never unpickles, so arrays of objects are refused.
absl::StatusOr<Tensor> DecodeNpy(std::string file);

// NumPy has no BF16, so that is widened to FP32.
std::string EncodeNpy(const Tensor& tensor);

}  // namespace stator
