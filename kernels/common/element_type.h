#pragma once

#include <cstddef>
#include <cstdint>

namespace stator::kernels {

enum class ElementType : uint8_t {
  kUndefined,
  kBool,
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kU64,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kString,
};

// Bytes per element; 0 for the types that have no fixed size.
constexpr size_t ElementSize(ElementType type) {
  using enum ElementType;
  switch (type) {
    case kBool:
    case kU8:
    case kI8:
      return 1;
    case kU16:
    case kI16:
    case kF16:
    case kBF16:
      return 2;
    case kU32:
    case kI32:
    case kF32:
      return 4;
    case kU64:
    case kI64:
    case kF64:
      return 8;
    default:
      return 0;
  }
}

// Calls `visit(T{})` with the C++ type of an integer, FP32 or FP64 element. Any other type gives a
// value-initialised result.
template <class Visitor>
constexpr auto VisitNumeric(ElementType type, Visitor visit) -> decltype(visit(float{})) {
  using enum ElementType;
  switch (type) {
    case kU8:
      return visit(uint8_t{});
    case kI8:
      return visit(int8_t{});
    case kU16:
      return visit(uint16_t{});
    case kI16:
      return visit(int16_t{});
    case kU32:
      return visit(uint32_t{});
    case kI32:
      return visit(int32_t{});
    case kU64:
      return visit(uint64_t{});
    case kI64:
      return visit(int64_t{});
    case kF32:
      return visit(float{});
    case kF64:
      return visit(double{});
    default:
      return decltype(visit(float{}))();
  }
}

// Calls `visit(T{})` with an unsigned integer of `size` bytes, for kernels that only move elements.
template <class Visitor>
constexpr auto VisitSize(size_t size, Visitor visit) -> decltype(visit(uint8_t{})) {
  switch (size) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    case 8:
      return visit(uint64_t{});
    default:
      return decltype(visit(uint8_t{}))();
  }
}

}  // namespace stator::kernels
