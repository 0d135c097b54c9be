// The block of a string tensor: the end offset of each element, then all their characters.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "runtime/core/tensor.h"

namespace stator {

class StringsView {
 public:
  StringsView(const void* block, int64_t count)
      : ends_(static_cast<const uint64_t*>(block)), count_(count) {}
  explicit StringsView(const ValueView& view) : StringsView(view.data, view.shape.elements()) {}

  int64_t size() const { return count_; }

  std::string_view operator[](int64_t i) const {
    const uint64_t begin = i == 0 ? 0 : ends_[i - 1];
    return {reinterpret_cast<const char*>(ends_ + count_) + begin, ends_[i] - begin};
  }

 private:
  const uint64_t* ends_;
  int64_t count_;
};

// Fills a block whose size is the sum of SizeOf() over its `count` elements.
class StringsWriter {
 public:
  static size_t SizeOf(std::string_view element) { return sizeof(uint64_t) + element.size(); }

  StringsWriter(void* block, int64_t count)
      : next_end_(static_cast<uint64_t*>(block)),
        characters_(reinterpret_cast<char*>(next_end_ + count)) {}

  void Append(std::string_view element) {
    used_ += element.copy(characters_ + used_, element.size());
    *next_end_++ = used_;
  }

 private:
  uint64_t* next_end_;
  char* characters_;
  uint64_t used_ = 0;
};

template <class Range>
std::string PackStrings(const Range& elements) {
  size_t bytes = 0;
  for (const auto& element : elements) bytes += StringsWriter::SizeOf(element);
  std::string block(bytes, '\0');
  StringsWriter writer(block.data(), std::ssize(elements));
  for (const auto& element : elements) writer.Append(element);
  return block;
}

}  // namespace stator
