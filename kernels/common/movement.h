// Arguments of the kernels that move elements without interpreting them.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/axis.h"

namespace stator::kernels {

inline constexpr int kMaxRank = 8;

// The order in which to read a source so that a dense result comes out. Transposing, slicing and
// broadcasting (a stride of 0) differ only in this. Strides count elements.
struct StridedLayout {
  // Tiling reads each axis of its source as two.
  static constexpr int kMaxAxes = 2 * kMaxRank;

  int rank = 0;
  std::array<int64_t, kMaxAxes> sizes;
  std::array<int64_t, kMaxAxes> strides;

  // Adds an inner axis, merged with the one before it where that reads the same elements.
  constexpr void Append(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (rank > 0 && strides[rank - 1] == size * stride) {
      sizes[rank - 1] *= size;
      strides[rank - 1] = stride;
      return;
    }
    sizes[rank] = size;
    strides[rank++] = stride;
  }

  constexpr bool dense() const { return rank == 0 || (rank == 1 && strides[0] == 1); }

  // Where element `index` of the result comes from.
  constexpr int64_t Offset(int64_t index) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis >= 0 && index != 0; --axis) {
      offset += index % sizes[axis] * strides[axis];
      index /= sizes[axis];
    }
    return offset;
  }
};

// Writes elements [first, first + count) of the result to the start of `output`.
using StridedCopyFn = void (*)(const StridedLayout&, const void* input, void* output, int64_t first,
                               int64_t count);

// Copies `rows` runs of `row_bytes`. Strides count bytes.
struct RowCopy {
  const void* input = nullptr;
  int64_t input_stride = 0;
  void* output = nullptr;
  int64_t output_stride = 0;
  int64_t rows = 0;
  int64_t row_bytes = 0;
};

// output[o, i, :] = table[o, indices[i], :]. Negative indices count from the end.
struct Gather {
  AxisSplit table_split;  // `inner` counts bytes.
  const void* table = nullptr;
  const void* indices = nullptr;
  int64_t index_count = 0;
  void* output = nullptr;
};

// Returns false, with the offending value in `bad_index`, when an index is outside the table.
using GatherFn = bool (*)(const Gather&, int64_t& bad_index);

// Makes a negative index count from the end. Returns false when it is outside the axis.
constexpr bool ResolveIndex(int64_t index, int64_t length, int64_t& position) {
  position = index < 0 ? index + length : index;
  return position >= 0 && position < length;
}

}  // namespace stator::kernels
