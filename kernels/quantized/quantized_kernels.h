// Products over weights that stay in 8 or 4 bits. They stand apart from KernelSet because they
// follow features of the CPU, such as VNNI, that no other kernel uses. Its rules hold here too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/map.h"
#include "kernels/common/weights.h"

namespace stator::kernels {

// One call takes at most this many rows, which stay in the L2 cache while the weights pass by.
inline constexpr int64_t kMaxQuantizedRows = 144;

// c = activation(product + bias[n] + residual[m, n]), all dense.
struct ProductResult {
  float* c = nullptr;
  const float* bias = nullptr;      // Optional.
  const float* residual = nullptr;  // Optional.
  Activation activation;
};

// INT8 or UINT8.
struct ByteMatrix {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  bool is_used_once = false;  // Then packing spends no time on making the product faster.
};

// One number for each column, or one for all.
template <class T>
struct ColumnValues {
  const T* data = nullptr;
  bool varies = false;
};

// (a[m, k] - a_zero) * (b[k, n] - b_zero) * scale. Sums are exact, modulo 2^32.
struct IntegerProduct {
  const uint8_t* a = nullptr;  // Dense.
  bool a_is_signed = false;
  int32_t a_zero = 0;
  PackedWeights b;  // As IntegerKernels::pack wrote it.
  bool b_is_signed = false;
  ColumnValues<int32_t> b_zero;  // Optional.
  ColumnValues<float> scale;     // Without one, `result.c` receives the bare INT32 sums.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  ProductResult result;
};

// Sizes are in bytes, and multiples of 4.
struct IntegerKernels {
  int64_t products_per_lane;  // In one instruction, where FP32 has 1.
  int64_t (*packed_size)(int64_t k, int64_t n);
  void (*pack)(ByteMatrix b, int64_t k, int64_t n, std::byte* packed);
  int64_t (*scratch_for_row)(int64_t k);
  // Computes the columns [first, end); `first` is a multiple of kGemmColumnGrain.
  void (*multiply)(const IntegerProduct&, int64_t first, int64_t end, std::byte* scratch);
};

// A [k, n] matrix whose columns are cut into blocks. A weight is (code - zero) * scale, with a zero
// and a scale for each block.
struct BlockFormat {
  int64_t k = 0;
  int64_t n = 0;
  int bits = 4;            // Or 8.
  int64_t block_size = 0;  // A power of two, from 8 up.
  bool has_real_zeros = false;
  const float* codebook = nullptr;  // Optional: the 16 numbers that 4-bit codes stand for.

  constexpr int64_t blocks() const { return (k + block_size - 1) / block_size; }
  // Of one column's zeros, where they are codes.
  constexpr int64_t zero_bytes() const { return (blocks() * bits + 7) / 8; }
};

// Column after column, each in whole blocks.
struct BlockSource {
  const uint8_t* codes = nullptr;
  bool high_code_first = false;  // Of the two in a byte.
  const float* scales = nullptr;
  // FP32 or codes, as the format says. Without them, the middle code, or 0 under a codebook.
  const void* zeros = nullptr;
};

// a[m, k] * b[k, n], in FP32.
struct BlockProduct {
  const float* a = nullptr;  // Dense.
  PackedWeights b;           // As BlockKernels::pack wrote it.
  BlockFormat format;
  int64_t m = 0;
  ProductResult result;
};

// As for IntegerKernels.
struct BlockKernels {
  int64_t (*packed_size)(const BlockFormat&);
  void (*pack)(const BlockFormat&, const BlockSource&, std::byte* packed);
  void (*multiply)(const BlockProduct&, int64_t first, int64_t end);
};

// A real number is (byte - zero) * scale.
struct ByteScale {
  float scale;
  uint8_t zero;
};

struct QuantizedKernels {
  std::string name;
  IntegerKernels integers;
  BlockKernels blocks;
  // Spreads the range of `values`, which always includes 0, over UINT8. NaN makes the scale NaN.
  ByteScale (*quantize)(const float* values, int64_t count, uint8_t* bytes);
  // For values that each stand for a byte already, up to rounding.
  void (*recover_bytes)(const float* values, int64_t count, ByteScale, uint8_t* bytes);
};

// As BestCpuKernels() and AllCpuKernels().
const QuantizedKernels& BestQuantizedKernels();
const std::vector<QuantizedKernels>& AllQuantizedKernels();

}  // namespace stator::kernels
