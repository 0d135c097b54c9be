// BYTES tensors in raw form, where each element is a little-endian 32-bit length and then that many
// bytes, to and from the runtime's blocks (runtime/core/strings.h).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/core/tensor.h"

namespace stator {

// Fills `block` and returns how many elements there were.
absl::StatusOr<int64_t> DecodeRawStrings(std::string_view raw, std::string& block);

size_t RawStringsSize(const ValueView& strings);
std::string EncodeRawStrings(const ValueView& strings);

}  // namespace stator
