// Arguments of the kernel that pools rows of an FP32 embedding table.
#pragma once

#include <cstdint>

namespace stator::kernels {

enum class BagOp : uint8_t { kSum, kMean, kMax };

// output[width] = `op` of the rows that `ids` name, and zeros if there are none.
struct Bag {
  BagOp op = BagOp::kSum;
  const float* table = nullptr;
  int64_t width = 0;
  const int64_t* ids = nullptr;    // All within the table.
  const float* weights = nullptr;  // Optional: a factor for each row.
  int64_t count = 0;
  float* output = nullptr;
};

}  // namespace stator::kernels
