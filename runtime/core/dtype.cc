#include "runtime/core/dtype.h"

#include <array>

#include "runtime/core/status.h"

namespace stator {
namespace {

// In the order of the enumeration.
constexpr std::array<std::string_view, 15> kNames = {
    "UNDEFINED", "BOOL",  "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32",
    "UINT64",    "INT64", "FP16",  "BF16", "FP32",   "FP64",  "BYTES"};
static_assert(kNames.size() == static_cast<size_t>(DType::kString) + 1);

}  // namespace

std::string_view kernels::ToString(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

DType ParseDType(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    // Most differ in their last digit, which spares a request a dozen calls to memcmp().
    if (name.ends_with(kNames[i].back()) && kNames[i] == name) return static_cast<DType>(i);
  }
  return DType::kUndefined;
}

std::string ToString(Type type) { return Cat(type.is_sequence ? "sequence of " : "", type.dtype); }

}  // namespace stator
