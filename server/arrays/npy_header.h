// The start of an .npy file: a magic number, a version, a length, and a Python dictionary as text.
#pragma once

#include <string>
#include <string_view>

#include "runtime/core/shape.h"

namespace stator {

struct NpyHeader {
  std::string descr;  // The element type, such as "<f4".
  bool fortran_order = false;
  Shape shape;
  size_t data_offset = 0;  // Within the file.
};

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view file);

// For an array in C order.
std::string FormatNpyHeader(std::string_view descr, const Shape& shape);

}  // namespace stator
