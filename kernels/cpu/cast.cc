// Conversions between booleans, integers, FP32 and FP64, and between FP32 and the 16-bit floats.
#include "kernels/common/half.h"
#include "kernels/cpu/families.h"

namespace stator::kernels {
namespace {

// `kLogical` says that one side is a boolean, so that only zero or not zero carries over.
template <class From, class To, bool kLogical>
bool Cast(const MapArgs& args) {
  const auto* from = static_cast<const From*>(args.a);
  auto* to = static_cast<To*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) {
    to[i] = kLogical ? static_cast<To>(from[i] != 0) : Convert<To>(from[i]);
  }
  return true;
}

template <class From, class To, To (*kConvert)(From)>
bool CastWith(const MapArgs& args) {
  const auto* from = static_cast<const From*>(args.a);
  auto* to = static_cast<To*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) to[i] = kConvert(from[i]);
  return true;
}

}  // namespace

MapFn FindCast(ElementType from, ElementType to) {
  using enum ElementType;
  if (from == kF16 && to == kF32) return CastWith<uint16_t, float, WidenF16>;
  if (from == kBF16 && to == kF32) return CastWith<uint16_t, float, WidenBF16>;
  if (from == kF32 && to == kF16) return CastWith<float, uint16_t, NarrowToF16>;
  if (from == kF32 && to == kBF16) return CastWith<float, uint16_t, NarrowToBF16>;
  if (from == kBool) {
    return VisitNumeric(to == kBool ? kU8 : to,
                        []<class To>(To) -> MapFn { return Cast<uint8_t, To, true>; });
  }
  return VisitNumeric(from, [to]<class From>(From) -> MapFn {
    if (to == kBool) return Cast<From, uint8_t, true>;
    return VisitNumeric(to, []<class To>(To) -> MapFn { return Cast<From, To, false>; });
  });
}

}  // namespace stator::kernels
