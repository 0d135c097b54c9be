#pragma once

#include <cstddef>
#include <cstdint>

namespace stator::kernels {

enum class WeightFormat : uint8_t {
  kF32,
  kF16,  // Finite, like all 16-bit weights. Both kinds lie as FP32 ones would.
  kBF16,
  kBytes,   // See IntegerKernels.
  kBlocks,  // See BlockKernels.
};

// Weights in the layout of the kernel that reads them, which widens them as it goes. Owns nothing.
struct PackedWeights {
  constexpr PackedWeights() = default;
  constexpr PackedWeights(const float* floats)  // NOLINT(google-explicit-constructor)
      : data(floats) {}
  constexpr PackedWeights(const void* start, WeightFormat stored_as, bool all_finite = false)
      : data(start), format(stored_as), is_finite(all_finite) {}

  // The quantised formats count in bytes.
  constexpr int64_t element_size() const {
    return format == WeightFormat::kF32 ? 4 : format <= WeightFormat::kBF16 ? 2 : 1;
  }
  constexpr bool empty() const { return data == nullptr; }
  const std::byte* bytes() const { return static_cast<const std::byte*>(data); }

  PackedWeights operator+(int64_t elements) const {
    return {bytes() + elements * element_size(), format, is_finite};
  }
  PackedWeights& operator+=(int64_t elements) { return *this = *this + elements; }

  const void* data = nullptr;
  WeightFormat format = WeightFormat::kF32;
  bool is_finite = false;  // Set if a weight that meets a zero is known to add nothing.
};

}  // namespace stator::kernels
