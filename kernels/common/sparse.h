// COO tensors, whose entries go by a key: their coordinates as one row-major number.
#pragma once

#include <cstdint>

#include "kernels/common/host_device.h"
#include "kernels/common/movement.h"

namespace stator::kernels {

inline constexpr int64_t kNoEntry = -1;

// The sizes travel by value, so a device needs nothing uploaded for them.
struct FlattenIndices {
  // The key of one entry, or kNoEntry if it lies outside the shape.
  STATOR_HOST_DEVICE int64_t KeyOf(int64_t entry) const {
    int64_t key = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t coordinate = indices[axis * entries + entry];
      if (coordinate < 0 || coordinate >= sizes[axis]) return kNoEntry;
      key = key * sizes[axis] + coordinate;
    }
    return key;
  }

  int rank = 0;
  int64_t sizes[kMaxRank] = {};      // Their product does not overflow.
  const int64_t* indices = nullptr;  // [rank, entries]
  int64_t entries = 0;
  int64_t* keys = nullptr;
};

// Returns the first entry that lies outside the shape, or kNoEntry.
using FlattenIndicesFn = int64_t (*)(const FlattenIndices&);

// output[rows, columns] = the sparse [rows, depth] matrix * dense[depth, columns], in FP32.
struct SparseProduct {
  const int64_t* keys = nullptr;  // kNoEntry is skipped.
  const float* values = nullptr;
  int64_t entries = 0;
  const float* dense = nullptr;
  float* output = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

}  // namespace stator::kernels
