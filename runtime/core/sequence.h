// The block of a sequence: a table of its tensors, then their bytes. Its shape is [length].
// Sequences are immutable; an operator that changes one writes a new block.
#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include "kernels/common/arithmetic.h"
#include "runtime/core/tensor.h"

namespace stator {

struct SequenceEntry {
  Shape shape;
  size_t offset;  // From the start of the block.
  size_t bytes;
};

inline ValueView SequenceElement(const ValueView& sequence, int64_t position) {
  const SequenceEntry& entry = static_cast<const SequenceEntry*>(sequence.data)[position];
  return {{sequence.type.dtype},
          entry.shape,
          entry.bytes,
          static_cast<const char*>(sequence.data) + entry.offset};
}

// Fills a block whose size is the sum of SizeOf() over its `length` elements.
class SequenceWriter {
 public:
  static size_t SizeOf(const ValueView& element) { return sizeof(SequenceEntry) + Padded(element); }

  SequenceWriter(void* block, int64_t length)
      : block_(static_cast<char*>(block)),
        next_entry_(static_cast<SequenceEntry*>(block)),
        used_(static_cast<size_t>(length) * sizeof(SequenceEntry)) {}

  // Returns where the caller is to write the element; its `data` is not read.
  void* Reserve(const ValueView& element) {
    std::construct_at(next_entry_++, SequenceEntry{element.shape, used_, element.bytes});
    return block_ + std::exchange(used_, used_ + Padded(element));
  }

  void Append(const ValueView& element) {
    void* place = Reserve(element);
    if (element.bytes != 0) std::memcpy(place, element.data, element.bytes);
  }

 private:
  static size_t Padded(const ValueView& element) {
    return kernels::RoundUp(element.bytes, alignof(SequenceEntry));
  }

  char* block_;
  SequenceEntry* next_entry_;
  size_t used_;
};

}  // namespace stator
