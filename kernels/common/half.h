// FP16 and BF16, as their bits. Narrowing rounds to nearest, ties to even, and keeps NaN a NaN.
#pragma once

#include <bit>
#include <cstdint>

namespace stator::kernels {

constexpr float WidenBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

constexpr uint16_t NarrowToBF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFF'FFFF) > 0x7F80'0000) return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

constexpr float WidenF16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t magnitude = bits & 0x7FFFU;
  uint32_t wide = (magnitude << 13) + ((127 - 15) << 23);
  if (magnitude >= 0x7C00) wide |= 0x7F80'0000;
  if (magnitude < 0x0400) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | wide);
}

constexpr uint16_t NarrowToF16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFF'FFFF;
  uint32_t narrow = 0;
  if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
    narrow = magnitude > 0x7F80'0000 ? 0x7E00 : 0x7C00;
  } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // The last bit of 0.5 is worth one subnormal step, so the addition does the rounding.
    narrow = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
             std::bit_cast<uint32_t>(0.5F);
  } else {
    narrow = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  }
  return static_cast<uint16_t>(sign | narrow);
}

}  // namespace stator::kernels
