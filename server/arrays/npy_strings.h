// NumPy's strings, which are padded with zeros to one width: bytes (dtype S) or UTF-32 (dtype U).
#pragma once

#include <string>
#include <string_view>

#include "runtime/core/tensor.h"

namespace stator {

// Returns a block (runtime/core/strings.h). `data` is a whole number of little-endian items.
absl::StatusOr<std::string> DecodeFixedStrings(std::string_view data, size_t item_size,
                                               bool is_utf32);

struct FixedStrings {
  std::string descr;
  std::string data;
};

// As U if every element is UTF-8, and otherwise as S.
FixedStrings EncodeFixedStrings(const ValueView& strings);

}  // namespace stator
