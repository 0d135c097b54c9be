// COO kernels. Coalescing is: number the entries, sort them by key, mark the first of each key,
// take the running sum of the marks, and merge. The count stays on the device, as the last of those
// sums.
#pragma once

#include "kernels/common/sparse.h"
#include "kernels/cuda/function.h"

namespace stator::kernels::gpu {

struct Flatten {
  STATOR_HOST_DEVICE void operator()(int64_t entry) const {
    if ((task.keys[entry] = task.KeyOf(entry)) == kNoEntry) report(Fault::kCoordinate, entry);
  }

  int64_t count = 0;
  FlattenIndices task;
  FaultReporter report;
};

struct MarkFirsts {
  STATOR_HOST_DEVICE void operator()(int64_t i) const {
    marks[i] = keys[i] != kNoEntry && (i == 0 || keys[i] != keys[i - 1]) ? 1 : 0;
  }

  int64_t count = 0;
  const int64_t* keys = nullptr;  // Sorted as unsigned, which puts kNoEntry last.
  int64_t* marks = nullptr;
};

// An item is one column of one sorted entry. The first entry of a key adds up them all, in the
// request's order. There is at least one entry and one column, if only to write the count and keys.
struct MergeEntries {
  STATOR_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t entry = item / Larger(width, int64_t{1});
    const int64_t column = item % Larger(width, int64_t{1});
    const int64_t distinct = entries > 0 ? ranks[entries - 1] : 0;
    if (item == 0) *merged_count = distinct;
    if (entries == 0) return;
    if (entry >= distinct) Write(entry, column, kNoEntry, 0);
    const int64_t key = keys[entry];
    if (key == kNoEntry || (entry > 0 && keys[entry - 1] == key)) return;
    Bits total = 0;
    for (int64_t i = entry; width > 0 && i < entries && keys[i] == key; ++i) {
      const Bits term = Load(values, sources[i] * width + column, element_size);
      total = i == entry ? term : Apply(add, total, term, 0, {});
    }
    Write(ranks[entry] - 1, column, key, total);
  }

  STATOR_HOST_DEVICE void Write(int64_t entry, int64_t column, int64_t key, Bits value) const {
    if (column == 0) merged_keys[entry] = key;
    if (width > 0) Store(value, merged_values, entry * width + column, element_size);
  }

  int64_t count = 0;
  int64_t entries = 0;
  int64_t width = 0;
  const int64_t* keys = nullptr;     // Sorted.
  const int64_t* sources = nullptr;  // Where each was before the sort.
  const int64_t* ranks = nullptr;    // The running sum of the marks.
  const void* values = nullptr;
  int element_size = 0;
  Function add;
  int64_t* merged_keys = nullptr;
  void* merged_values = nullptr;
  int64_t* merged_count = nullptr;
};

// An item is one column of one entry. The output is zero at first.
struct AddSparseProduct {
  STATOR_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t entry = item / task.columns;
    const int64_t column = item % task.columns;
    const int64_t key = task.keys[entry];
    if (key == kNoEntry) return;
    if (key < 0 || task.depth == 0 || key / task.depth >= task.rows) {
      report(Fault::kCoordinate, entry);
      return;
    }
    AddAtomically(task.output[key / task.depth * task.columns + column],
                  task.values[entry] * task.dense[key % task.depth * task.columns + column]);
  }

  int64_t count = 0;
  SparseProduct task;
  FaultReporter report;
};

}  // namespace stator::kernels::gpu
