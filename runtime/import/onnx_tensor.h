#pragma once

#include <filesystem>

#include "proto/onnx.pb.h"
#include "runtime/core/tensor.h"

namespace stator {

// Fails for a type that has no DType.
absl::StatusOr<DType> DTypeFromOnnx(int64_t element_type);

// Takes the raw bytes out of `proto` rather than copying them. External data is read from beside
// `model_file`.
absl::StatusOr<Tensor> TakeTensor(onnx::Tensor& proto, const std::filesystem::path& model_file);

}  // namespace stator
